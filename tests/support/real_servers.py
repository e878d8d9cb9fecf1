"""Real model servers for slow tests. Each is installed into the cache folder on first use."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx2
import rattler
import yaml

from cerebrum.llm.config import load_config
from cerebrum.llm.ollama.installation import ensure_model
from cerebrum.programs import conda
from cerebrum.settings import bundled_dir
from tests.support.compose import free_port

LLAMA_CPP = "llama.cpp >=9000 cpu*"
LITELLM = "litellm[proxy]==1.108.22"
TOOLS = conda.cache_dir() / "test-tools"


@contextmanager
def serving(command, health_url, **env):
    """Run a server for the length of the block, once `health_url` answers 200."""
    variables = os.environ | {name: str(value) for name, value in env.items()}
    with subprocess.Popen(list(map(str, command)), env=variables) as server:
        try:
            while not _is_healthy(health_url):
                assert server.poll() is None, f"{command[0]} ended"
                time.sleep(0.2)
            yield
        finally:
            server.terminate()


def _is_healthy(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


@contextmanager
def ollama(folder):
    url = f"http://127.0.0.1:{free_port()}"
    conda.install(["ollama"], print)
    own = {"HOME": folder, "OLLAMA_MODELS": folder, "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": 1}
    with serving([conda.PROGRAMS["ollama"].binary, "serve"], url, **own):
        yield url


def gguf_in(folder):
    def is_gguf(path):
        with path.open("rb") as file:
            return file.read(4) == b"GGUF"

    return next(filter(is_gguf, (folder / "blobs").iterdir()))


async def gguf_of(repository, scratch):
    """Return a GGUF file of a safetensors model, which Ollama makes as it imports one."""
    target = TOOLS / f"{repository.replace('/', '--')}.gguf"
    if not target.exists():
        catalog = load_config(bundled_dir("config")).catalog
        like = min((model for model in catalog.models if model.weights), key=lambda m: m.strength)
        weights = like.weights.model_copy(update={"huggingface": repository})
        model = like.model_copy(update={"weights": weights})
        with ollama(scratch) as url:
            await ensure_model(
                catalog.providers[model.provider], model, {"OLLAMA_HOST": url}, print
            )
        TOOLS.mkdir(parents=True, exist_ok=True)
        shutil.move(gguf_in(scratch), target.with_suffix(".part")).rename(target)
    return target


async def install_llama_cpp():
    prefix = TOOLS / "llama.cpp"
    if not (prefix / ".installed").exists():
        records = await rattler.solve(
            ["conda-forge"], [LLAMA_CPP], virtual_packages=rattler.VirtualPackage.detect()
        )
        packages = conda.cache_dir() / "packages"
        await rattler.install(records, prefix, cache_dir=packages, show_progress=False)
        (prefix / ".installed").touch()
    return prefix / "bin" / "llama-server"


@contextmanager
def llama_cpp(binary, gguf, template, context_tokens):
    port = free_port()
    command = [binary, "--model", gguf, "--port", port, "--ctx-size", context_tokens]
    command += ["--jinja", "--chat-template-file", template, "--parallel", 1, "--threads", 1]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


def install_litellm():
    prefix = TOOLS / "litellm"
    if not (prefix / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", prefix], check=True)
        pip = [prefix / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, LITELLM], check=True)
        (prefix / ".installed").touch()
    return prefix / "bin" / "litellm"


@contextmanager
def litellm(folder, key, upstreams):
    """A proxy that serves each of `upstreams`, which maps a model's name to LiteLLM's params."""
    port, config = free_port(), folder / "litellm.yaml"
    models = [{"model_name": name, "litellm_params": given} for name, given in upstreams.items()]
    settings = {"router_settings": {"num_retries": 0, "disable_cooldowns": True}}
    config.write_text(yaml.safe_dump({"model_list": models} | settings))
    command = [install_litellm(), "--config", config, "--host", "127.0.0.1", "--port", port]
    # With these, it fetches nothing from the internet as it starts.
    local = {"LITELLM_LOCAL_MODEL_COST_MAP": True, "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": True}
    health = f"http://127.0.0.1:{port}/health/liveliness"
    with serving([*command, "--telemetry", False], health, LITELLM_MASTER_KEY=key, **local):
        yield f"http://127.0.0.1:{port}"
