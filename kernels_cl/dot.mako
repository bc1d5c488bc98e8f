## DOT_BYTES adds to an int the dot product of two words of signed bytes. It is defined only if the device has one.
<%def name="define_dot_bytes()">
  #ifndef DOT_BYTES
  #if defined(cl_arm_integer_dot_product_accumulate_int8)
  #pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
  #define DOT_BYTES(sum, x, w) sum = arm_dot_acc(as_char4(x), as_char4(w), sum)
  #elif defined(cl_arm_integer_dot_product_int8)
  #pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
  #define DOT_BYTES(sum, x, w) sum = sum + arm_dot(as_char4(x), as_char4(w))
  #elif defined(__opencl_c_integer_dot_product_input_4x8bit) && defined(ARMNN_CL_FAST_DOT)
  // The host defines that unless the driver says that it emulates this built-in, which is slower than floats.
  #define DOT_BYTES(sum, x, w) sum = sum + dot(as_char4(x), as_char4(w))
  #endif
  #endif
</%def>
