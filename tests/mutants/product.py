"""Faults in the bound on a product's error."""

BOUND, TILES = "core/product.h", "cuda/kernels/product/tiles.cuh"
REDO = "cuda/kernels/product/redo.cuh"

# name: (file, right, wrong)
CPU_PRODUCT = {
    "product: running sums": (BOUND, "peaks : running * size)", "peaks : 0 * running)"),
    "product: a stretch's error": (BOUND, "+ stretch * size)", "+ stretch * size / 2)"),
    "product: exact widths": ("cpu/loops/multiply.h", "> 0x1p53)", "> 0x1p57)"),
    "product: true zeros": (
        "cpu/product.c",
        "has_magnitudes && t->sums",
        "(has_magnitudes | 1) && t->sums",
    ),
}
CUDA_PRODUCT = {
    "product: a tile's stretch": (
        TILES,
        "(kStretch * VSUM_PRODUCT_MARGIN)",
        "(kStretch / 2 * VSUM_PRODUCT_MARGIN)",
    ),
    "product: a rounding": (TILES, "stretch() * 0x1p-53", "stretch() * 0x1p-54"),
    "product: a tile's widths": (BOUND, "<= 0x1p53F", "<= 0x1p57F"),
    "product: kept splits": (REDO, "vsum_bounds_of(kept)", "vsum_bounds_of({kept.low, kept.low})"),
    "product: a tile's zeros": ("cuda/kernels/product/loader.cuh", "x != 0 ? 1.0F : 0.0F", "x"),
}
