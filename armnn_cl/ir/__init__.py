"""The intermediate representation: data types, quantization, sizes, tensors and the graph."""
