import sys

from tests.helpers import run

CALLEE = (
    "from numba.extending import register_jitable\n\n@register_jitable\ndef step(): return {}\n"
)
CALLER = """
from callee import step
from line_spark.kernels.jit import jit

@jit
def advance(x): return x + step()

print(advance(1), advance(0.5), sum(advance.stats.cache_hits.values()))
"""


def test_the_cache_sees_a_changed_callee_and_keeps_signatures_apart(tmp_path):
    def results():
        return run(sys.executable, "-B", "caller.py", cwd=tmp_path, env={"NUMBA_CACHE_DIR": ""})

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert (results(), results()) == ("2 1.5 0\n", "2 1.5 2\n")
    assert len(list(tmp_path.rglob("*.nbi"))) == 2, "no index is shared, so none can be raced for"
    (tmp_path / "callee.py").write_text(CALLEE.format(7))
    assert results() == "8 7.5 0\n"
