"""What each rank of ranks.py checks of get_total_norm and clip_grad_norm_."""

import math
import random

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

import vsum
from tests.programs.sharded import OnlyIntegersTravel, spread
from tests.support.functions import assert_same_bits, norm_of_list
from tests.support.patching import torch_pointed_to_vsum
from tests.support.tensors import noise

DISAGREE = r"vsum: the ranks disagree on parameters.*; give the others zeros"


def check_list_norms(line, plane):
    layouts = [
        (line, [Shard(0)]),
        (line, [Replicate()]),
        (plane, [Shard(0), Shard(1)]),
        (plane, [Replicate(), Shard(0)]),
        (plane, [_StridedShard(0, split_factor=plane.size(1)), Shard(0)]),
        (plane["inner"], [Shard(1)]),
    ]
    dtypes = [torch.float32, torch.bfloat16] * 3
    wholes = [noise(36, dtype, seed=i).view(12, 3) for i, dtype in enumerate(dtypes)]
    tensors = [spread(whole, *layout) for whole, layout in zip(wholes, layouts, strict=True)]
    on_the_line = vsum.get_total_norm(tensors[:2])
    assert (on_the_line.device_mesh, on_the_line.placements) == (line, (Replicate(),))
    assert_same_bits(on_the_line.to_local(), norm_of_list(wholes[:2]))

    wholes += [noise(5), noise(6)]
    tensors += [wholes[-2].clone(), wholes[-1].to(line.device_type, copy=True)]
    with OnlyIntegersTravel():
        for order in 1, 2:
            assert_same_bits(vsum.get_total_norm(tensors, order), norm_of_list(wholes, order))
    greatest = max(whole.abs().max().item() for whole in wholes)
    assert vsum.get_total_norm(tensors, math.inf).item() == greatest

    part = torch.full((3,), 12.0 / line.size(), device=line.device_type)
    wholes.append(torch.full((3,), 12.0))
    tensors.append(DTensor.from_local(part, line, [Partial()]))
    ours, right = ([torch.zeros_like(t) for t in each] for each in (tensors, wholes))
    for parameter, gradient in zip(ours + right, tensors + wholes, strict=True):
        parameter.grad = gradient
    assert_same_bits(vsum.clip_grad_norm_(ours, 0.5), vsum.clip_grad_norm_(right, 0.5))
    for tensor, whole in zip(tensors[:-1], wholes[:-1], strict=True):
        if isinstance(tensor, DTensor):  # torch 2.10 cannot gather every strided shard
            whole = spread(whole, tensor.device_mesh, tensor.placements).to_local()
            tensor = tensor.to_local()
        assert_same_bits(tensor, whole)
    torch.testing.assert_close(tensors[-1].full_tensor().cpu(), wholes[-1])


def check_pipeline_stages(plane):
    """Each row of the mesh is a stage with tensors of its own, and so may a single rank be."""
    wholes = [noise(50 + i, seed=i, binades=40) for i in range(6)]
    stage, stages = plane.get_local_rank("outer"), plane.size(0)
    own = [spread(whole, plane["inner"], [Shard(0)]) for whole in wholes[stage::stages]]
    norm = vsum.get_total_norm(own, group=plane.get_group("outer"))
    assert_same_bits(norm.to_local(), norm_of_list(wholes))

    rank, world, everyone = dist.get_rank(), dist.get_world_size(), dist.group.WORLD
    own = [whole.to(plane.device_type) for whole in wholes[:3][rank::world]]
    for order in 1, 2:
        norm = vsum.get_total_norm(own, order, group=everyone)
        assert_same_bits(norm, norm_of_list(wholes[:3], order))
    assert vsum.get_total_norm(own, "inf", group=everyone) == torch.cat(wholes[:3]).abs().max()
    own += [torch.tensor(-math.nan)] * (rank == world - 1)
    for order in (1, 2, math.inf):
        with pytest.raises(RuntimeError, match="non-finite"):
            vsum.get_total_norm(own, order, error_if_nonfinite=True, group=everyone)
    with pytest.raises(TypeError, match=r"vsum: group is a DeviceMesh.*get_group"):
        vsum.get_total_norm(own, group=plane)


def check_meshes_that_leave_ranks_out(device):
    """Rank 0 has one mesh, and the others a second. Every rank names all the tensors."""
    rank, world = dist.get_rank(), dist.get_world_size()
    meshes = [DeviceMesh(device, ranks) for ranks in ([0], list(range(1, world))) if ranks]
    wholes = [noise(9, seed=i) for i in range(len(meshes))]
    tensors = [spread(whole, mesh, [Shard(0)]) for whole, mesh in zip(wholes, meshes, strict=True)]
    assert vsum.get_total_norm(tensors).item() == norm_of_list([wholes[rank > 0]]).item()
    assert vsum.mean(tensors[0], 0, keepdim=True).shape == (1,)


def with_gradients(gradients, missing=()):
    parameters = [torch.zeros_like(gradient).requires_grad_() for gradient in gradients]
    for i, (parameter, gradient) in enumerate(zip(parameters, gradients, strict=True)):
        parameter.grad = None if i in missing else gradient.clone()
    return parameters


def local(x):
    return x.to_local() if isinstance(x, DTensor) else x


def check_shards_that_some_ranks_lack(line, plane):
    """A missing shard counts as zeros. The ranks' lists differ in order too."""
    rank, world, pick = dist.get_rank(), dist.get_world_size(), random.Random(0)
    layouts = [(line, [Shard(0)]), (plane, [Shard(0), Shard(0)]), (plane, [Shard(0), Shard(0)])]
    dtypes = [torch.float32, torch.bfloat16, torch.float64]
    wholes = [noise(2 * world, dtype, seed=i) for i, dtype in enumerate(dtypes)]
    gradients = [spread(whole, *layout) for whole, layout in zip(wholes, layouts, strict=True)]
    plans = set()
    for order in (2, 2, 1, math.inf):
        missing = [pick.sample(range(3), pick.randint(0, 3)) for _ in range(world)]
        held = [
            whole.view(world, 2) * torch.tensor([[i not in each] for each in missing])
            for i, whole in enumerate(wholes)
        ]
        right = norm_of_list(held, order) if order <= 2 else torch.cat(held).abs().max()
        parameters = with_gradients(gradients, missing[rank])[:: 1 if rank % 2 else -1]
        with OnlyIntegersTravel() as traffic:
            assert_same_bits(local(vsum.clip_grad_norm_(parameters, 1e9, order)), right)
        plans.add(traffic.collectives)
    assert len(plans) == 1

    # The first tensor's absence changes which cut a rank meets first.
    cuts = [[Shard(0), Shard(0)], [Shard(0), Replicate()], [Replicate(), Shard(0)]]
    tensors = [spread(wholes[0], plane, placements) for placements in [*cuts, cuts[0]]]
    norm = vsum.get_total_norm(tensors[rank == 0 :])
    assert_same_bits(norm.to_local(), norm_of_list([wholes[0][2:], *[wholes[0]] * 3]))
    nothing = vsum.clip_grad_norm_(with_gradients(tensors, range(4)), 1.0)
    assert_same_bits(nothing.to_local(), torch.tensor(0.0))


def check_stages_of_unlike_types(device):
    """The norm is finite only in float64, which the last rank alone holds. Rank 1 holds nothing."""
    rank, world, everyone = dist.get_rank(), dist.get_world_size(), dist.group.WORLD
    held = [[torch.full((4,), 3e38)] if i != 1 else [] for i in range(world)]
    held[-1] = [torch.tensor([1e39], dtype=torch.float64)]
    own, every = [x.to(device) for x in held[rank]], [x for each in held for x in each]
    for order, right in [(2, norm_of_list(every)), (math.inf, held[-1][0][0])]:
        assert_same_bits(vsum.get_total_norm(own, order, True, group=everyone), right)
    parameters = with_gradients([*own, torch.ones(1, device=device)], [len(own)])
    norm = vsum.clip_grad_norm_(parameters, 1.0, group=everyone)
    assert_same_bits(norm, norm_of_list(every))
    assert norm.device == parameters[0].device


def check_compiled(line):
    whole, everyone = noise(12), dist.group.WORLD
    parameters = with_gradients([spread(whole, line, [Shard(0)])])
    own = whole.chunk(line.size())[dist.get_rank()].to(line.device_type)

    def norms(parameters, own):
        return vsum.clip_grad_norm_(parameters, 0.5), vsum.get_total_norm(own, group=everyone)

    for norm in torch.compile(norms, backend="aot_eager", fullgraph=True)(parameters, own):
        assert_same_bits(local(norm), norm_of_list([whole]))
    assert vsum.get_total_norm([parameters[0].grad]).item() == pytest.approx(0.5)


def check_that_the_host_does_not_wait(line):
    gradients = [spread(noise(12), line, [placement]) for placement in (Shard(0), Replicate())]
    parameters = with_gradients(gradients)
    torch.cuda.set_sync_debug_mode("error")
    norm = vsum.clip_grad_norm_(parameters, 0.5)
    torch.cuda.set_sync_debug_mode("default")
    assert_same_bits(norm.to_local(), norm_of_list([noise(12)] * 2))


def assert_every_rank_refuses(parameters, message=DISAGREE, error=RuntimeError, **options):
    gradients = [local(p.grad) for p in parameters if getattr(p, "grad", None) is not None]
    before = [gradient.to_dense().clone() for gradient in gradients]
    with pytest.raises(error, match=message):
        vsum.clip_grad_norm_(parameters, 1e-3, **options)
    assert all(map(torch.equal, before, [gradient.to_dense() for gradient in gradients]))


def check_tensors_that_all_must_hold(plane):
    rank, world = dist.get_rank(), dist.get_world_size()
    cut, ones = spread(torch.ones(8), plane, [Shard(0), Shard(0)]), torch.ones(4)
    for shared in [
        spread(ones, plane, [Shard(0), Replicate()]),
        spread(ones, plane, [Replicate(), Replicate()]),
        DTensor.from_local(ones, plane, [Replicate(), Partial()]),
        ones,
    ]:
        # Each of two ranks lacks a gradient of the same shape, so their counts alone are equal.
        for missing in ({0: [1]}, {world - 1: [1]}, {i: [1 + i % 2] for i in range(world)}):
            parameters = with_gradients([cut, shared, shared], missing.get(rank, ()))
            assert_every_rank_refuses(parameters)
        for p in parameters:  # the remedy
            p.grad = shared * 0 if p.grad is None else p.grad
        assert vsum.clip_grad_norm_(parameters, 1.0).item() >= math.sqrt(8)
    with pytest.raises(RuntimeError, match="vsum: the ranks disagree on tensors"):
        vsum.get_total_norm([cut, cut.double()][: 1 + (rank == 0)])


def check_a_refusal_on_one_rank(plane):
    """The others, on its mesh or in its group, must not wait for it or scale anything."""
    is_last = dist.get_rank() == dist.get_world_size() - 1
    cut = spread(torch.ones(8), plane["inner"], [Shard(0)])
    for first, group in [(cut, plane.get_group("outer")), (torch.ones(2), dist.group.WORLD)]:
        for spoil, error, message in [
            (lambda p: setattr(p[1], "grad", p[1].grad.to_sparse()), RuntimeError, "to_dense"),
            (lambda p: setattr(p[1], "grad", torch.ones(1).expand(3)), RuntimeError, "expanded"),
            (lambda p: p.append(None), TypeError, "parameters holds a NoneType"),
        ]:
            parameters = with_gradients([first, torch.ones(3)])
            if is_last:
                spoil(parameters)
            assert_every_rank_refuses(parameters, *(message, error) * is_last, group=group)


def check_torchs_clipping_under_the_switch(line):
    for dtype, order in [(torch.float32, 2), (torch.bfloat16, 2), (torch.bfloat16, 1)]:
        wholes = [noise(36, dtype, seed=i).view(12, 3) for i in range(2)]
        cuts = [Shard(0)], [Replicate()]
        ours = [spread(whole, line, cut) for whole, cut in zip(wholes, cuts, strict=True)]
        for each in ours + wholes:
            each.grad = each.clone()
        with vsum.use_exact_reductions():
            norms = [torch.nn.utils.clip_grad_norm_(each, 0.5, order) for each in (ours, wholes)]
        assert_same_bits(norms[0].full_tensor(), norms[1])
        for tensor, whole in zip(ours, wholes, strict=True):
            torch.testing.assert_close(tensor.grad.full_tensor().cpu(), whole.grad)


def check_all(line, plane):
    check_torchs_clipping_under_the_switch(line)
    check_list_norms(line, plane)
    with torch_pointed_to_vsum():
        check_pipeline_stages(plane)
    check_meshes_that_leave_ranks_out(line.device_type)
    check_shards_that_some_ranks_lack(line, plane)
    check_stages_of_unlike_types(line.device_type)
    check_compiled(line)
    if line.device_type == "cuda":
        check_that_the_host_does_not_wait(line)
    if plane.size(1) > 1:
        check_tensors_that_all_must_hold(plane)
        check_a_refusal_on_one_rank(plane)
