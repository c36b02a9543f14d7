"""Scatter sums under autograd, torch.func, the compilers and graph capture; and what they use."""

import io
import itertools
import runpy
import sys

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode

import vsum
from tests.support.commands import ROOT
from tests.support.functions import assert_same_bits
from tests.support.scatters import SCATTERS, arguments, expected_scatter, index_for
from tests.support.tensors import held, noise

both = pytest.mark.parametrize("function", SCATTERS)


def form_of(function, in_place):
    """Either form, as a function that leaves its arguments alone."""
    if not in_place:
        return getattr(vsum, function)
    return lambda x, *others: getattr(vsum, f"{function}_")(x.clone(), *others)


def check_derivatives(call, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    # The second derivative is torch's own scatter sum.
    options = {"fast_mode": True, "nondet_tol": 1e-9}
    assert torch.autograd.gradcheck(
        call, inputs, check_forward_ad=True, check_batched_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(
        lambda *each: call(*each).square(), inputs, check_fwd_over_rev=True, **options
    )


@both
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_derivatives(device, function, in_place, dtype):
    x, index, source = arguments(function, device, dtype, sources=5, targets=3, width=2)
    form = form_of(function, in_place)
    check_derivatives(lambda x, source: form(x, -2, index, source), x, source)
    check_derivatives(lambda source: form(x, 0, index.int(), source), source)
    check_derivatives(lambda x: form(x, 0, index, source), x)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        ("scatter_add", [(3, 4), (2, 2), (4, 3)]),  # more source than index
        ("scatter_add", [(3, 4), (0,), (4, 3)]),
        ("scatter_add", [(3,), (), (2,)]),
        ("scatter_add", [(), (1,), ()]),
        ("index_add", [(), (1,), ()]),
        ("index_add", [(3, 2), (), (1, 2)]),
        ("index_add", [(3, 2), (0,), (0, 2)]),
    ],
)
def test_gradients_of_odd_shapes(device, function, shapes):
    x, index, source = (torch.zeros(shape, dtype=torch.float64, device=device) for shape in shapes)
    inputs = x.requires_grad_(), source.requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x, source: getattr(vsum, function)(x, 0, index.long(), source), inputs
    )


@both
def test_in_place_on_a_view_and_on_a_saved_tensor(device, function):
    x, index, source = arguments(function, device, torch.float64, sources=5, targets=3, width=2)
    in_place = getattr(vsum, f"{function}_")

    def through_a_view(x, source):
        whole = torch.cat([x, x])
        in_place(whole[3:], 0, index, source)
        return whole

    check_derivatives(through_a_view, x, source)
    saved = x.requires_grad_().exp()
    with torch.no_grad():
        in_place(saved, 0, index, source)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


@both
@pytest.mark.parametrize("mapped", [m for m in itertools.product([None, 1], repeat=3) if any(m)])
def test_vmap(device, function, mapped):
    members = [arguments(function, device, seed=seed) for seed in range(3)]
    members = [
        [a if m else b for a, b, m in zip(each, members[0], mapped, strict=True)]
        for each in members
    ]
    batches = [
        torch.stack(each, 1) if m else each[0] for *each, m in zip(*members, mapped, strict=True)
    ]
    right = torch.stack([expected_scatter(function, x, 0, *others) for x, *others in members])
    for in_place in [False, True][: 1 + bool(mapped[0])]:
        form = form_of(function, in_place)
        call = torch.vmap(lambda x, index, source, form=form: form(x, -2, index, source), mapped)
        assert_same_bits(call(*batches), right)


@both
def test_torch_func(device, function):
    x, index, source = arguments(function, device, sources=4, targets=3, width=2)
    for transform, in_place in itertools.product(
        [torch.func.jacrev, torch.func.jacfwd], [False, True]
    ):
        ours, theirs = (
            transform(lambda x, source, form=form: form(x, 0, index, source), (0, 1))(x, source)
            for form in (form_of(function, in_place), getattr(torch, function))
        )
        assert all(map(torch.equal, ours, theirs))
    scalars = torch.vmap(getattr(vsum, function), (0, None, 0, 0))
    assert scalars(x[0], 0, 0 * index.flatten()[:2], x[1]).equal(x[0] + x[1])


@both
def test_meta_and_fake_tensors(device, function):
    given = arguments(function, device)
    with FakeTensorMode() as mode:
        fakes = [mode.from_tensor(each) for each in given]
        results = [form_of(function, each)(fakes[0], 0, *fakes[1:]) for each in (False, True)]
    assert {(each.shape, each.device) for each in results} == {(given[0].shape, given[0].device)}
    x, index, source = (each.to("meta") for each in given)
    assert form_of(function, True)(x, 0, index, source).is_meta
    with pytest.raises(RuntimeError, match=r"vsum: .* has shape"):
        getattr(vsum, function)(x[:, 1:], 0, index, source)


@both
def test_opcheck(device, function):
    x, index, source = arguments(function, device)
    for name, needs_grad in (f"_{function}", True), (f"_{function}_", False):
        given = x.clone(), 0, index, source.clone().requires_grad_(needs_grad)
        outcome = torch.library.opcheck(getattr(torch.ops.vsum, name).default, given)
        assert set(outcome.values()) == {"SUCCESS"}


def every_form(buffer, index, source):
    """Changes two views of `buffer`, neither of which starts it."""
    wide = index_for("scatter_add", index, source)
    first, second = buffer[1], buffer[2]
    new = vsum.index_add(buffer[0], 0, index, source), vsum.scatter_add(first, -2, wide, source)
    vsum.index_add_(first, 0, index, source)
    return *new, vsum.scatter_add_(second, 0, wide, source).clone()


def check_every_form(call, device, sources, width=9):
    _, index, source = arguments("index_add", device, sources=sources, width=width)
    buffer = noise(3 * 6 * width, device=device).view(3, 6, width)
    rights = [expected_scatter("index_add", x, 0, index, source) for x in buffer]
    after = torch.stack([buffer[0].cpu(), *rights[1:]])
    for result, right in zip(call(buffer, index, source), rights, strict=True):
        assert_same_bits(result, right)
    assert_same_bits(buffer, after)


def test_inductor_with_dynamic_shapes(device):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(every_form, backend=counter, fullgraph=True, dynamic=True)
    for sources, width in (20, 9), (33, 16):
        check_every_form(compiled, device, sources, width)
    assert counter.frame_count == 1


@both
def test_compiled_gradients(device, function):
    torch.compiler.reset()
    x, index, source = arguments(function, device)
    inputs, weights = (x.requires_grad_(), source.requires_grad_()), x.detach().flip(0)

    def both_forms(x, source):
        return form_of(function, True)(
            getattr(vsum, function)(x, 0, index, source), 0, index, source
        )

    compiled = torch.compile(both_forms, backend="aot_eager", fullgraph=True, dynamic=True)
    ours, eager = (torch.autograd.grad(f(*inputs), inputs, weights) for f in (compiled, both_forms))
    assert all(map(torch.equal, ours, eager))


@pytest.mark.parametrize("strict", [False, True])
def test_export(device, strict):
    class Model(torch.nn.Module):
        def forward(self, buffer, index, source):
            return every_form(buffer, index, source)

    x, index, source = arguments("index_add", device)
    sources = {0: torch.export.Dim("sources")}
    program = torch.export.export(
        Model(),
        (torch.stack([x] * 3), index, source),
        dynamic_shapes=(None, sources, sources),
        strict=strict,
    )
    for form in program, program.run_decompositions():
        file = io.BytesIO()
        torch.export.save(form, file)
        file.seek(0)
        check_every_form(torch.export.load(file).module(), device, 31)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_older_tracers(device):
    x, index, source = arguments("index_add", device)

    def call(x, index, source):
        return vsum.index_add_(x.clone(), 0, index, source)

    programs = [torch.fx.symbolic_trace(call)]
    if hasattr(torch.jit, "trace"):
        programs.append(torch.jit.trace(call, (0 * x, 0 * index, source)))
    for traced in programs:
        assert_same_bits(
            traced(x, index, source), expected_scatter("index_add", x, 0, index, source)
        )


def large_calls():
    """Rows, scalars, an index for each element, and far more targets than sources."""
    generator = torch.Generator("cuda").manual_seed(0)
    for dtype, (sources, targets, width, each) in itertools.product(
        [torch.float32, torch.bfloat16, torch.float64],
        [
            (2**15, 2**11, 128, False),
            (2**15, 1, 128, False),
            (2**20, 2**18, 4, False),
            (2**22, 2**22, 1, False),
            (2**22, 300, 1, False),
            (2**15, 2**11, 128, True),
            (100, 2**22, 1, False),
        ],
    ):
        source = torch.randn(sources, width, generator=generator, device="cuda", dtype=dtype)
        shape = source.shape if each else (sources,)
        index = torch.randint(targets, shape, generator=generator, device="cuda", dtype=torch.int32)
        yield SCATTERS[each], source.new_zeros(targets, width), index, source


@pytest.mark.gpu
def test_extra_memory_is_at_most_the_inputs_and_the_result():
    for function, x, index, source in large_calls():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_stats()["requested_bytes.all.current"]
        getattr(vsum, f"{function}_")(x, 0, index, source)
        extra = torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
        allowed = 2 * x.nbytes + index.nbytes + source.nbytes + len(x) // 128
        assert extra <= allowed, (x.dtype, x.shape, index.shape)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("sources", "targets", "width", "each"),
    [
        (3000, 20000, 1, False),  # too few targets to hash, and too many for 8 bytes each
        (1000, 17000, 1, False),
        (3000, 20000, 2, False),
        (500, 7000, 9, True),  # the lanes of a task are padded to 16
        (4000, 9000, 17, True),  # and each thread has a task
    ],
)
def test_cpu_scratch_is_torchs_and_at_most_the_inputs_and_the_result(
    dtype, sources, targets, width, each
):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(targets, width, generator=generator, dtype=dtype)
    source = torch.randn(sources, width, generator=generator, dtype=dtype)
    shape = source.shape if each else (sources,)
    index = torch.randint(targets, shape, generator=generator, dtype=torch.int32)
    expected = expected_scatter(SCATTERS[each], x, 0, index, source)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        getattr(vsum, f"{SCATTERS[each]}_")(x, 0, index, source)
    assert_same_bits(x, expected)
    taken = sum(max(e.nbytes(), 0) for e in profile.profiler.kineto_results.events())
    assert sources * 2 < taken <= 2 * x.nbytes + index.nbytes + source.nbytes + 128


@pytest.mark.gpu
def test_no_call_waits_for_the_device():
    calls = [(getattr(vsum, function), x, 0, *rest) for function, x, *rest in large_calls()]
    for call, *given in calls:  # CUDA may wait when it first loads a kernel, or allocates
        call(*given)
    with held([torch.cuda.current_stream()], 0.5):
        for call, *given in calls:
            call(*given)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("function", "width"), [("index_add", 128), ("index_add", 1), ("scatter_add", 5)]
)
def test_a_graph_follows_its_inputs(function, width):
    sizes = {"sources": 3000, "targets": 40, "width": width}
    given = x, index, source = arguments(function, "cuda", **sizes)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = getattr(vsum, function)(x, 0, index, source)
        getattr(vsum, f"{function}_")(x, 0, index, source)
    for seed in 1, 2:
        for old, new in zip(given, arguments(function, "cuda", seed=seed, **sizes), strict=True):
            old.copy_(new)
        right = expected_scatter(function, x, 0, index, source)
        graph.replay()
        assert_same_bits(result, right)
        assert_same_bits(x, right)


def test_the_example(device, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["message_passing.py", device])
    with torch.random.fork_rng(devices=[]):
        runpy.run_path(str(ROOT / "examples/message_passing.py"))
    changed = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert changed["vsum.index_add"].startswith("0 of ")
    assert not changed["torch.index_add"].startswith("0 of ")
