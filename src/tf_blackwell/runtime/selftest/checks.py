"""The checks, in order. docs/using/verify.md says what each one shows."""

from dataclasses import replace

from tf_blackwell.runtime.selftest.driver import MACHINE_CODE_ONLY
from tf_blackwell.runtime.selftest.supervisor import Check
from tf_blackwell.runtime.startup.at_import.settings import TUNE

_TENSORFLOW = {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "0"}


def _driver(name: str, function: str, *, gpu_only: bool = True) -> Check:
    module = "tf_blackwell.runtime.selftest.hardware"
    return Check(name, f"{module}:{function}", "driver", MACHINE_CODE_ONLY, gpu_only)


def _installation(name: str) -> Check:
    # Apart from TensorFlow, which loads libraries by paths that would hide a fault.
    return Check(name, f"tf_blackwell.runtime.selftest.installation:{name}", "installation")


def _tensorflow(name: str, function: str, process: str = "tensorflow") -> Check:
    return Check(name, f"tf_blackwell.runtime.smoke.{function}", process, _TENSORFLOW)


def _through(subject: str, name: str, function: str) -> Check:
    return replace(_tensorflow(name, function), gpu_subject=subject)


def _first_step(run: str, process: str) -> Check:
    return replace(_tensorflow(f"first-step-{run}", f"first_step:{run}", process), gpu_only=True)


def _speed(model: str, *, tuned: bool) -> Check:
    check = _tensorflow(f"the {'tuned' if tuned else 'default'} {model} model", f"speed:{model}")
    return replace(check, environment={**check.environment, TUNE: str(tuned)})


LIST_GPUS = _driver("gpus", "list_gpus")
MEMORY = _driver("memory", "memory")
WITHOUT_TENSORFLOW = (
    MEMORY,
    _driver("audit", "audit", gpu_only=False),
    _driver("kernel-load", "kernel_load"),
    _installation("libraries"),
    _installation("ptxas"),
    _installation("libdevice"),
)
START = _tensorflow("tensorflow", "device:start")
WITH_TENSORFLOW = (
    # First, while nothing is compiled. `fine-tune` then reuses its tuning and run-time kernels.
    _first_step("cold", "tensorflow"),
    _tensorflow("eager", "ops:eager"),
    _tensorflow("random", "ops:random"),
    _through("the kernel generator", "runtime-kernels", "ops:compiled_at_run_time"),
    _through("cuBLAS", "cublas", "libraries:matmul"),
    _through("cuDNN", "cudnn-convolution", "libraries:convolution"),
    _through("cuDNN", "cudnn-lstm", "libraries:lstm"),
    _through("cuFFT", "cufft", "libraries:fft"),
    _through("cuSOLVER", "cusolver", "libraries:solve"),
    _tensorflow("xla-gradient", "ops:xla_gradient"),
    _tensorflow("float16", "ops:float16"),
    _tensorflow("bfloat16", "ops:bfloat16"),
    _tensorflow("classifier", "models:classifier"),
    _tensorflow("convolutions-float32", "convolutions:float32"),
    _tensorflow("convolutions-float16", "convolutions:mixed_float16"),
    _tensorflow("convolutions-bfloat16", "convolutions:mixed_bfloat16"),
    _tensorflow("image-dataset", "models:image_dataset"),
    _tensorflow("saved-model", "models:saved_model"),
    _tensorflow("fine-tune", "finetune:run"),
    _first_step("warm", "second run"),
)
OF_FLAVOR = {"huggingface": (_tensorflow("t5", "huggingface:fine_tune_t5", "transformers"),)}
SPEED = [(_speed(m, tuned=False), _speed(m, tuned=True)) for m in ("transformer", "dense")]
ALL_REDUCE = _tensorflow("all-reduce", "ops:all_reduce")
