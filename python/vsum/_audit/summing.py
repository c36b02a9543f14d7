"""The one table of operators that sum, whether or not the switch takes them."""

import functools
import re

PRODUCTS = "matrix products"
CONVOLUTIONS = "convolutions"
ATTENTION = "attention"
SOFTMAX = "softmax"
NORM_LAYERS = "norm layers"
LAYERS = (PRODUCTS, CONVOLUTIONS, ATTENTION, SOFTMAX, NORM_LAYERS)

# Patterns for operators' names, less any underscores at the ends. The first kind that fits counts.
KINDS = {
    "reductions": r"""(nan)?(sum|mean) (var|std)(_mean)? v?dot trace prod logsumexp dist
        (native_|foreach_|linalg_vector_)?norm (foreach_|linalg__)powsum (embedding_)?renorm
        mvlgamma cov corrcoef nested_sum_backward""",
    "running sums": r"cum(sum|prod) logcumsumexp",
    "scatter sums": r"""index_(add|reduce) scatter(_add|_reduce)? (unsafe_)?index_put(_impl)? put
        unsafe_masked_index_put_accumulate embedding_dense_backward embedding_bag.* bincount
        segment_reduce(_backward)? histc histogram(dd_from_.*)? unfold_backward col2im""",
    "resizing and sampling": r"""upsample_.*_backward upsample_(?!nearest).* .*grid_sampler.*
        .*affine_grid_generator.*""",
    "pooling and padding": r".*avg_pool.* .*max_pool.*_backward re(flect|plicat)ion_pad.*_backward",
    "losses": r"""nll_loss(2d)?_forward (mse|huber|smooth_l1|soft_margin)_loss
        binary_cross_entropy(_with_logits)? multi(label)?_margin_loss.* .*ctc_loss.*""",
    "distances": r"[cp]dist.* euclidean_dist",
    "sparse sums": r"coalesce sparse_(csr_)?sum sparse_csr_prod",
    PRODUCTS: r"""(add|badd|sparse_add|sspadd|hsp)?b?mm (add)?mv addmm_activation .*matmul.*
        .*_(add)?mm(_.*)? (mkldnn_|tri|.*_dtypes_|.*_structured_)?linear(_backward.*)?""",
    CONVOLUTIONS: r".*convolution.* (slow_)?conv(2d|3d|_depthwise|_dilated|_transpose|_tbc).*",
    ATTENTION: r".*attention.* transformer_encoder_layer_fwd",
    SOFTMAX: r".*softmax.*",
    NORM_LAYERS: r".*(batch|layer|group|rms)_norm.*",
    "weight norm": r"weight_norm_interface.*",
    "recurrent layers": r".*_rnn(_layer)?(_backward)? thnn_fused_(gru|lstm)_cell_backward.*",
    "linear algebra and Fourier transforms": r"""linalg_(?!cross|check).* cholesky.* geqrf ormqr
        triangular_solve spsolve fft_[cr]2[cr]""",
    "collectives": r"all_?reduce.* reduce(_scatter.*)?",
}

_LIBRARIES = {"aten": KINDS, "c10d": ["collectives"], "_c10d_functional": ["collectives"]}


@functools.cache
def kind_of(name: str) -> str | None:
    """For a name such as "aten::mm". None if the operator sums nothing, or is not torch's."""
    library, _, operator = name.partition("::")
    for kind in _LIBRARIES.get(library, ()):
        if re.fullmatch("|".join(KINDS[kind].split()), operator.strip("_")):
            return kind
    return None
