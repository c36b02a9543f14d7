"""Draws calls of the switch's overloads, starting from what OpInfo's samples pass to aten.

A new row of the switch needs nothing here, if a sample reaches it forward or backward.
"""

import collections
import contextlib
import dataclasses
import itertools
import warnings
from random import Random

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.support.functions import COMPLEX_TYPES, FLOATS
from tests.support.switch import family_of, overload_of
from vsum._switch import dispatcher
from vsum._switch.tracing import named

PLAIN_SUMS = dispatcher.operators()
LAYERS = dispatcher.layer_operators()
SWITCHED = [*dispatcher.whole_operators(), *dispatcher.composite_operators(), *LAYERS]
SWITCHED.remove("aten::binary_cross_entropy.out")  # torch's own gives wrong means, or raises

# No sample reaches the first of each pair, so it borrows the second's arguments.
BORROWS = {
    "_index_put_impl": "index_put",
    "_unsafe_index_put": "index_put",
    "scatter": "scatter_add",
    "norm": "linalg_vector_norm",
    "_foreach_norm": "linalg_vector_norm",
    "_foreach_powsum": "linalg_vector_norm",
    "linalg__powsum": "linalg_vector_norm",
    "_upsample_bicubic2d_aa_backward": "_upsample_bilinear2d_aa_backward",
    "adaptive_avg_pool3d_backward": "_adaptive_avg_pool3d_backward",
    "_embedding_bag_forward_only": "_embedding_bag",
    "_embedding_bag_dense_backward": "_embedding_bag_backward",
    "_convolution": "convolution",
    "_native_batch_norm_legit_functional": "_native_batch_norm_legit",
    "_native_batch_norm_legit_no_training": "_native_batch_norm_legit",
}
# For arguments that the samples do not give.
FILLERS = {"dtype": None, "out_dtype": torch.float32, "reduce": "add", "value": 0.375}
FILLERS |= {"benchmark": False, "deterministic": False, "cudnn_enabled": True, "allow_tf32": False}
FAMILIES = {*map(family_of, SWITCHED), *BORROWS.values()}
MAY_BE_SPARSE = {"mm": ["self", "mat2"], "addmm": ["mat1", "mat2"], "addmv": ["mat"]}
SPARSE = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
GRADIENTS = ("grad", "grad_out", "grad_output")


def tensors_in(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, Tensor)]


def is_inexact(x):
    return x.is_floating_point() or x.is_complex()


class _Harvest(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.arguments, self.count = collections.defaultdict(list), 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, family = kwargs or {}, family_of(op.name())
        if family not in FAMILIES:
            return op(*args, **kwargs)
        arguments = tree_map_only(Tensor, lambda x: x.detach().clone(), named(op, args, kwargs))
        result = op(*args, **kwargs)
        if family == "bincount":  # whose samples' weights are integers
            arguments["weights"] = torch.randn(args[0].shape, device=args[0].device)
        if not arguments.get("dropout_p") and any(map(is_inexact, tensors_in(arguments))):
            self.arguments[family].append(arguments)
            self.count += 1
        return result


def _run_sample(info, sample, harvest):
    inputs = [x for x in tensors_in([sample.input, sample.args, sample.kwargs]) if x.requires_grad]
    with harvest, contextlib.suppress(RuntimeError):  # some samples are for another device
        results = tensors_in(info(sample.input, *sample.args, **sample.kwargs))
        results = [x for x in results if x.requires_grad and x.layout == torch.strided]
        if results and inputs:
            gradients = [torch.randn_like(x) for x in results]
            torch.autograd.grad(results, inputs, gradients, allow_unused=True)


def _harvest_from(info, device, most, found, whole):
    """Only in inference mode does a dispatch mode see a composite operator `whole`."""
    dtype = torch.float32 if torch.float32 in info.supported_dtypes(device) else torch.int64
    if dtype not in info.supported_dtypes(device):
        return
    has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
    torch.manual_seed(0)
    # OpInfo's own `sample_inputs` takes ten times as long, to keep track of each.
    samples = info.sample_inputs_func(info, device, dtype, has_gradient and not whole)
    samples, before = iter(samples), found.count
    with warnings.catch_warnings(), torch.inference_mode(whole):
        warnings.simplefilter("ignore")
        for sample in itertools.islice(samples, 4):
            _run_sample(info, sample, found)
        if found.count > before or info.name in FAMILIES:
            rest = list(itertools.islice(samples, 20 * most))
            for sample in Random(0).sample(rest, min(most, len(rest))):
                _run_sample(info, sample, found)


def harvest(op_db, device, most):
    """For each family, arguments by the schema's names, from about `most` samples of an OpInfo."""
    found = _Harvest()
    composites = {
        family_of(name) for name in SWITCHED if _has_kernel(name, "CompositeImplicitAutograd")
    }
    for info in op_db:
        if not _is_far_from_the_switch(info):
            for whole in {False, info.name.rpartition(".")[2] in composites}:
                _harvest_from(info, device, most, found, whole)
    return found.arguments


def _is_far_from_the_switch(info):
    """These would only add time: what they reach, other samples reach directly."""
    if info.name in FAMILIES:
        return False
    is_elementwise = type(info).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo")
    others = ("linalg.", "fft.", "masked.", "signal.", "special.", "jiterator", "_refs")
    return is_elementwise or (info.name.startswith(others) and info.name != "linalg.vector_norm")


def _has_kernel(name, key):
    return torch._C._dispatch_has_kernel_for_dispatch_key(name, key)


def runs_on(name, device):
    return torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, device.upper())


def seeds_for(name, harvested):
    """The harvested arguments that fit this overload, less its `out`."""
    family, schema = family_of(name), overload_of(name)._schema
    inputs = [each for each in schema.arguments if not each.is_out]
    seeds = []
    for given in harvested[BORROWS.get(family, family)]:
        known = FILLERS | {"p": given.get("ord")} | given
        if family.startswith("_foreach"):
            known["self"] = [given["self"], given["self"].flatten()[1:]]
        if family == "_embedding_bag_dense_backward":  # whose caller may fill this in
            places = torch.arange(len(given["indices"])).to(given["offsets"])
            bags = torch.searchsorted(given["offsets"], places, right=True) - 1
            known["offset2bag"] = bags.clamp(max=len(given["grad"]) - 1).to(places)
        if name.endswith(".no_stats"):  # or torch reads statistics that are not there
            known["training"] = True
        if family == "norm":  # whose dim and dtype are not optional
            known |= {"dim": known["dim"] or [], "dtype": torch.float32}
        if all(each.name in known or each.has_default_value() for each in inputs):
            seeds.append({each.name: known.get(each.name, each.default_value) for each in inputs})
    return seeds


def _laid_out(x, layout):
    """A copy. An expanded one repeats the first slice, and a sparse one drops the lesser values."""
    if x.layout != torch.strided or not x.ndim or not x.numel():
        return x.clone()
    if isinstance(layout, torch.layout):
        return x.where(x.abs() > x.abs().mean(), 0).to_sparse(layout=layout)
    if layout == "reversed":
        return (
            x.permute(*reversed(range(x.ndim)))
            .clone(memory_format=torch.contiguous_format)
            .permute(*reversed(range(x.ndim)))
        )
    if layout == "channels last" and x.ndim > 2:
        return x.movedim(1, -1).clone(memory_format=torch.contiguous_format).movedim(-1, 1)
    if layout == "gaps":
        return torch.stack([x, x], -1)[..., 1]
    if layout == "offset":
        return torch.cat([x.flatten()[:1], x.flatten()])[1:].view(x.shape)
    if layout == "expanded":
        return x[:1].clone().expand(x.shape)
    if layout == "lazy" and is_inexact(x):
        return x.conj().resolve_conj().conj() if x.is_complex() else (-x)._neg_view()
    return x.clone(memory_format=torch.contiguous_format)


@dataclasses.dataclass
class Draw:
    name: str
    inputs: dict  # with their values and types, but not yet their layouts
    layouts: dict
    out: str  # how `out` is given, for an overload that has one
    autocast: torch.dtype | None
    deterministic: bool
    device: str

    def laid_out(self):
        return {
            name: tree_map_only(
                Tensor, lambda x, name=name: _laid_out(x, self.layouts[name]), value
            )
            for name, value in self.inputs.items()
        }

    def outs(self, likes):
        """`likes` are the results of the same call without `out`."""

        def out_for(like):
            if self.out in ("empty", "wrong size"):
                return like.new_zeros(0 if self.out == "empty" else 7)
            if self.out == "wider" and like.is_floating_point():
                return torch.zeros_like(like, dtype=torch.float64)
            return _laid_out(torch.ones_like(like), self.out)

        names = [each.name for each in overload_of(self.name)._schema.arguments if each.is_out]
        return dict(zip(names, tree_map_only(Tensor, out_for, likes), strict=False))

    @contextlib.contextmanager
    def settings(self):
        torch.use_deterministic_algorithms(self.deterministic)
        try:
            with torch.autocast(self.device, self.autocast, enabled=bool(self.autocast)):
                yield
        finally:
            torch.use_deterministic_algorithms(False)

    def __str__(self):
        def described(x):
            return f"{x.dtype}{list(x.shape)}".removeprefix("torch.")

        inputs = [
            f"{name}={tree_map_only(Tensor, described, value)}"
            + f" ({self.layouts[name]})" * bool(tensors_in(value) and self.layouts[name] != "dense")
            for name, value in self.inputs.items()
        ]
        settings = f"out {self.out}, autocast {self.autocast}, deterministic {self.deterministic}"
        return f"{self.name}({', '.join(inputs)}) on {self.device}; {settings}"


def _lengthened(inputs, random):
    """Repeats each dimension of one size. OpInfo's sums are too short to overflow or to stall."""
    tensors = tensors_in(inputs)
    sizes = [size for x in tensors for size in x.shape if size > 1]
    if not sizes or any(x.layout != torch.strided for x in tensors):
        return inputs
    size = random.choice(sizes)
    most = max(x.shape.count(size) for x in tensors)
    room = 20_000 / max(1, *(x.numel() for x in tensors))
    times = random.randint(1, max(1, int(room ** (1 / most))))

    def repeated(x):
        return x.repeat([times if each == size else 1 for each in x.shape])

    return tree_map_only(Tensor, repeated, inputs)


def draw(name, seeds, device, random):
    inputs, schema = dict(random.choice(seeds)), overload_of(name)._schema
    is_plain = name in PLAIN_SUMS
    if is_plain and random.random() < 0.5:
        inputs = _lengthened(inputs, random)
    dtype = random.choice(FLOATS * 2 + COMPLEX_TYPES * is_plain)
    autocast = random.choice([None] * 4 + [torch.bfloat16, torch.float16])
    if "dtype" in inputs:
        inputs["dtype"] = random.choice([inputs["dtype"] and dtype] * 6 + FLOATS)
    if "input_dtype" in inputs:
        inputs["input_dtype"] = dtype
    scale, offset = random.choice([(1, 0), (1, 0), (1e-3, 0), (30, 0), (1, 100)])
    generator = torch.Generator(device).manual_seed(random.getrandbits(32))

    def values(x, is_free):
        if not x.is_floating_point():
            return x
        if is_free and x.layout == torch.strided:
            noise = torch.randn(x.shape, generator=generator, device=device)
            x = (noise * scale + offset).where(x.isfinite(), x)
        if autocast or inputs.get("dtype"):  # so that a conversion to any type rounds nothing
            x = x.bfloat16().half()
        return (
            torch.complex(x.float(), -x.float() / 2).to(dtype) if dtype.is_complex else x.to(dtype)
        )

    layouts = {}
    for each in schema.arguments:
        if each.name in inputs:
            is_free = is_plain or each.name in GRADIENTS  # other values may have a domain
            value = inputs[each.name]
            inputs[each.name] = tree_map_only(
                Tensor, lambda x, free=is_free: values(x, free), value
            )
            choices = ["dense"] * 3 + ["reversed", "channels last", "gaps", "offset", "lazy"]
            can_repeat = is_free and not each.is_write and all(map(is_inexact, tensors_in(value)))
            layouts[each.name] = random.choice(choices + ["expanded"] * can_repeat)
    if family_of(name) in MAY_BE_SPARSE and random.random() < 0.4:
        layouts[random.choice(MAY_BE_SPARSE[family_of(name)])] = random.choice(SPARSE)
    out = random.choice(["dense", "empty", "wrong size", "wider", "reversed", "gaps"])
    return Draw(name, inputs, layouts, out, autocast, random.random() < 0.25, device)
