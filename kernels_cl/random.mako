## Four random numbers from the generator Philox 4x32-10, for a `Draw` of `compiler/ops/random.py`.
<%inherit file="base.mako"/>
<%namespace name="moving" file="moving.mako"/>
<%! ids = ('block', 'unused') %>\
<% key = kernel.seed or ('state[0]', 'state[1]') %>\
  uint key0 = (uint)${key[0]}, key1 = (uint)${key[1]};
  uint a = (uint)block, b = (uint)state[2], c = (uint)${kernel.stream[0]}, d = (uint)${kernel.stream[1]};
  for (int i = 0; i < 10; ++i) {
    const ulong first = (ulong)a * 0xD2511F53u, second = (ulong)c * 0xCD9E8D57u;
    a = (uint)(second >> 32) ^ b ^ key0;
    c = (uint)(first >> 32) ^ d ^ key1;
    b = (uint)second;
    d = (uint)first;
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
  float4 values = convert_float4((uint4)(a, b, c, d) & 0x7FFFFFu) * 0x1p-23f;
% if kernel.is_normal:
  // The Box-Muller transform makes two normal numbers of two uniform ones.
  const float2 radii = sqrt(-2.0f * log(fmax(values.even, 1e-7f))), angles = 2.0f * M_PI_F * values.odd;
  values.even = radii * sin(angles);
  values.odd = radii * cos(angles);
% endif
% if kernel.has_whole_blocks:
  ${moving.store(kernel.output, '4 * block', 4, True, 'values')}
% else:
  % for lane in range(4):
    <% index = f'4 * block + {lane}' %>\
    if (${index} < ${kernel.size}) ${moving.store(kernel.output, index, 1, True, f'values.s{lane}')}
  % endfor
% endif
