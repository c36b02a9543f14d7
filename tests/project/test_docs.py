"""The manual's examples run, and its links lead somewhere."""

import doctest
import re

import pytest

from tests.support.c_programs import build, linked_to
from tests.support.commands import ROOT, run, torchrun
from vsum._oracle import bits, expected_bits
from vsum._paths import LIBRARY

PAGES = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md"))),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "pycon")])
def test_interactive_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page, page, 0
    )
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > outcome.failed == 0


@pytest.mark.gpu
def test_the_readme_on_a_gpu():
    (example,) = blocks("README.md", "python")
    names = {}
    exec(example, names)
    assert bits(names["out"]) == bits(names["total"]) == expected_bits(names["x"])


def test_the_c_example(tmp_path):
    (example,) = blocks("docs/c-api.md", "c")
    (tmp_path / "example.c").write_text(example)
    program = build(tmp_path, "gcc", tmp_path / "example.c", *linked_to(LIBRARY))
    assert run(program).stdout == "1.0 5592407.0\n"


@pytest.mark.slow
def test_only_torch_changes_with_the_world_size(tmp_path):
    example, _ = blocks("docs/distributed.md", "python")
    (shown,) = blocks("docs/distributed.md", "text")
    (tmp_path / "shards.py").write_text(example)
    printed = "".join(torchrun(ranks, tmp_path / "shards.py").stdout for ranks in (1, 2, 3, 4))
    assert len(set(re.findall(r"torch\.sum (\S+)", printed))) > 1
    exact = re.findall(r"vsum (\S+)", printed)
    assert exact == re.findall(r"vsum (\S+)", shown) == exact[:1] * 4


@pytest.mark.slow
def test_a_checkpoint_resumes_on_another_number_of_ranks(tmp_path):
    _, recipe = blocks("docs/distributed.md", "python")
    program = """
import sys, torch
import torch.distributed as dist
import vsum
from recipe import resume, save
from tests.support.tensors import assert_holds, hidden_under_giants, noise
dist.init_process_group("gloo")
folder, step = sys.argv[1], int(sys.argv[2])
x, total = hidden_under_giants(noise(1000)), vsum.Accumulator()
if step:
    resume(total, folder)
total.add(x.chunk(2)[step].tensor_split(dist.get_world_size())[dist.get_rank()])
if not step:
    save(total, folder)
total.all_reduce()
assert_holds(total, *x.chunk(2)[: step + 1])
dist.destroy_process_group()
print("passed")
"""
    (tmp_path / "recipe.py").write_text(recipe)
    (tmp_path / "train.py").write_text(program)
    for step, ranks in enumerate([3, 2]):
        done = torchrun(ranks, tmp_path / "train.py", tmp_path / "checkpoint", step)
        assert done.stdout.count("passed") == ranks


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]
