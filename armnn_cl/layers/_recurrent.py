"""The public layers of one family."""

from armnn_cl.layers.recurrent import Lstm, QLstm, QuantizedLstm, UnidirectionalSequenceLstm

__all__: list[str] = ["Lstm", "QLstm", "QuantizedLstm", "UnidirectionalSequenceLstm"]
