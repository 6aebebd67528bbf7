"""The 8-bit kernels take another form on each kind of processor, and a machine runs only one of its own accord."""

import os
import platform
import subprocess
import sys

import pytest

IS_X86 = platform.machine() == "x86_64"
AVX2, AVX512 = "+avx,+avx2,+fma", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512vl"


def output(*arguments, **settings):
    command = [sys.executable, "-m", "tests.core.other_processors", *arguments]
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, text=True).stdout


def test_a_processor_without_byte_products_searches_as_well(tmp_path):
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+sse2" if IS_X86 else "+neon"}
    has_bytes, inertia = map(float, output("search", **plain, CLUSTERD_CACHE_DIR=tmp_path).split())
    assert not has_bytes
    assert inertia == pytest.approx(float(output("search").split()[1]), rel=3e-3)


@pytest.mark.skipif(not IS_X86, reason="needs LLVM's x86 target")
@pytest.mark.parametrize(
    ("features", "instruction", "register"),
    [
        (AVX2, "vpmaddubsw", "ymm"),
        (f"{AVX2},+avxvnni", "vpdpbusd", "ymm"),
        (AVX512, "vpmaddubsw", "zmm"),
        (f"{AVX512},+avx512vnni", "vpdpbusd", "zmm"),
    ],
)
def test_each_kind_of_x86_gets_its_instruction(features, instruction, register, tmp_path):
    code = output("assemble", NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES=features, CLUSTERD_CACHE_DIR=tmp_path)
    assert sum(instruction in line and register in line for line in code.splitlines()) >= 12


def test_the_tile_for_vnni_is_exact_with_the_instruction_emulated(tmp_path):
    assert float(output("emulate", f"{AVX512},+avx512vnni", CLUSTERD_CACHE_DIR=tmp_path)) < 1e-3
