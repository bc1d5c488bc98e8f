"""The public layers of one family."""

from armnn_cl.layers.fourier import ComplexPart, Dft, RealDft
from armnn_cl.layers.normalization import (
    InstanceNormalization,
    L2Normalization,
    LayerNormalization,
    LogSoftmax,
    Normalization,
    Softmax,
)
from armnn_cl.layers.reduction import ArgMinMax, CumProd, CumSum, Mean, Reduce, TopK

__all__: list[str] = ["ArgMinMax", "ComplexPart", "CumSum", "InstanceNormalization", "L2Normalization", "LogSoftmax"]
__all__ += ["Mean", "Normalization", "RealDft", "Reduce", "Softmax", "TopK"]
__all__ += ["CumProd", "Dft", "LayerNormalization"]
