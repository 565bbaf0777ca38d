# The failures that `doctor` knows. `make docs` writes docs/using/troubleshooting.md from this file.
#
# Rules stand in the order of blame: the host, the container, libraries, kernels, and then Python.
#
# signs:           phrases that prove the failure.
# symptoms:        phrases with other causes too. They count only in a log that has no rule's sign.
# unless:          phrases that explain those symptoms otherwise.
# explained_by:    rules of which this failure is only a consequence.
# effect:          `no-gpu` if a program goes on without a GPU: it explains no other crash, and is a
#                  warning in a log that lists one. `survivable` if a program can go on with the
#                  GPU: it is a warning in a log that trains there and does not crash.
# tensorflow_only: in a log of PyTorch, JAX or native Windows, this is `other-framework` or
#                  `native-windows` instead.
# fix_elsewhere:   the fix for such a log, where nothing that this project builds is of use.
# after_fix:       what `tf-blackwell fix` advises instead, when its own self-test finds the failure.
#
# Only a phrase's letters and digits are compared, without case, so quotes, brackets and line
# breaks make no difference. "…" stands for up to 200 of them. Phrases joined by " & " must all be
# in the log, anywhere. The first signs are quoted in the docs.

open-kernel-module-required:
  title: The driver's proprietary kernel module cannot run Blackwell
  cause: RTX 50 cards work only with NVIDIA's open kernel module.
  fix: >-
    Install the driver package whose name ends in `-open`, such as `nvidia-driver-580-open`, and
    reboot. `cat /proc/driver/nvidia/version` then says "Open Kernel Module". If it already does,
    the card has another fault, which `sudo dmesg | grep NVRM` names.
  signs:
    - requires use of the NVIDIA open kernel modules
    - use of the NVIDIA open kernel module
    - requires the open kernel module
    - No devices were found & CUDA_ERROR_NO_DEVICE
  symptoms:
    - No devices were found
    - "RmInitAdapter failed! (0x22:0x56"

driver-mismatch:
  title: The driver was upgraded while its old kernel module was loaded
  cause: The driver's libraries and the running kernel module are different versions.
  fix: Reboot. If it persists, two drivers are installed; remove one.
  signs:
    - Driver/library version mismatch
    - does not match DSO version
    - CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    - cudaErrorSystemDriverMismatch
    - NVML_ERROR_LIB_RM_VERSION_MISMATCH
    - RM has detected an NVML/RM version mismatch
    - system has unsupported display driver / cuda driver combination
    - "NVRM: API mismatch"
    - NVMLError_LibRmVersionMismatch

wsl-no-gpu:
  title: Windows gives WSL no GPU
  cause: >-
    The distribution runs on WSL1, Windows has no NVIDIA driver, or Windows or WSL is too old.
  fix: >-
    In Windows, install NVIDIA's driver and check that `nvidia-smi` works there. Run `wsl --update`
    and `wsl --shutdown`. If `wsl -l -v` shows version 1, run `wsl --set-version NAME 2`. Install no
    driver inside Linux.
  signs:
    - WSL environment detected but no adapters were found
    - GPU access blocked by the operating system
    - no adapters were found & nvidia-container-cli
    - NVML_ERROR_OPERATING_SYSTEM
    - NVMLError_OperatingSystem
    - The operating system has blocked the request
    - failed to initialize dxcore context
    - "/dev/dxg: no such file or directory"

driver-missing:
  title: No NVIDIA driver is running
  cause: The driver is not installed, or its kernel module did not load.
  fix: >-
    Install a driver of series 575 or later whose package name ends in `-open`, and reboot. With
    Secure Boot, enrol the module's key. On WSL2, install the driver in Windows and none in Linux.
  signs:
    - couldn't communicate with the NVIDIA driver
    - "nvml error: driver not loaded"
    - "Failed to initialize NVML: Driver Not Loaded"
    - "nvidia-container-cli: initialization error: load library failed: libnvidia-ml"
    - NVIDIA-SMI couldn't find libnvidia-ml.so
    - NVML_ERROR_DRIVER_NOT_LOADED
    - NVMLError_DriverNotLoaded
    - Module nvidia not found in directory
    - "could not insert 'nvidia': Key was rejected"
  explained_by: [wsl-no-gpu]

driver-hung:
  title: The driver or a GPU is stuck
  cause: >-
    The driver is installed, but it or a GPU has stopped answering, so nvidia-smi and CUDA wait or
    fail.
  fix: >-
    Run `sudo dmesg | grep NVRM`, which names the fault, and reboot. If it comes back, check the
    card's power cables and seating, and update the driver.
  signs:
    - GPU has fallen off the bus
    - GPU is lost. Reboot the system to recover this GPU
    - has fallen off the bus and is not responding to commands
    - Timeout waiting for RPC from GSP
    - of waiting for RPC response from GPU … GSP

gpu-unreadable:
  title: nvidia-smi lists a card but cannot read it
  cause: >-
    That card has a fault or needs a reset, or this driver does not support it. Any other card is
    still usable.
  fix: >-
    Run `sudo dmesg | grep NVRM`, which names the fault, and reboot. Until then, choose another card
    with `--gpus device=UUID` or `CUDA_VISIBLE_DEVICES=UUID`, with a UUID from `nvidia-smi -L`.
  signs:
    - Unable to determine the device handle for GPU
    - GPU requires reset
  explained_by: [open-kernel-module-required, driver-hung]

driver-too-old:
  title: The driver is older than TensorFlow's CUDA
  cause: CUDA 12.9 needs a driver of series 575 or later, and CUDA 12.8 needs 570.
  fix: Update the driver. With a 570 driver, `make build CUDA=12.8` also works.
  fix_elsewhere: Update the driver.
  after_fix: Update the driver.
  signs:
    - "unsatisfied condition: cuda"
    - please update your driver to a newer version
    - CUDA_ERROR_UNSUPPORTED_PTX_VERSION
    - PTX was compiled with an unsupported toolchain
    - The NVIDIA driver on your system is too old
    - CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE
    - forward compatibility was attempted on non supported HW
  # The runtime says this where there is no driver at all, too.
  symptoms:
    - CUDA driver version is insufficient for CUDA runtime version
    - cudaErrorInsufficientDriver
  explained_by: [driver-mismatch]

fabric-manager-missing:
  title: CUDA waits for NVIDIA's Fabric Manager
  cause: >-
    On a host whose GPUs are joined by NVSwitch, such as a B200's, CUDA does not start until that
    service runs. It must have exactly the driver's version.
  fix: >-
    On the host, install the `nvidia-fabricmanager` that matches the driver, and run
    `sudo systemctl enable --now nvidia-fabricmanager`. A B200 also needs `nvlsm`. On a rented
    machine, ask its provider.
  signs:
    - CUDA_ERROR_SYSTEM_NOT_READY
    - system not yet initialized
    - system not yet initialised
    - cudaErrorSystemNotReady
    - "cuInit: UNKNOWN ERROR (802)"
    - cuInit … system not ready
    - cudaGetDeviceCount returned 802
    - fabric manager NVIDIA GPU driver interface version … don't match

cuda-init-failed:
  effect: no-gpu
  title: CUDA cannot start, although the driver is loaded
  cause: >-
    The kernel module `nvidia_uvm` is not set up, or it broke when the machine was suspended.
    nvidia-smi does not need it, and still works.
  fix: >-
    On the host, end every program that uses CUDA, and run
    `sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm; sudo nvidia-modprobe -u -c 0`, or
    reboot. Then recreate any container.
  signs:
    - "cuInit: CUDA_ERROR_UNKNOWN"
    - CUDA unknown error - this may be due to an incorrectly set up environment
    - "cuInit(0) failed: CUDA_ERROR_UNKNOWN"
    - cuInit(0) failed with CUDA_ERROR_UNKNOWN
    - "cuInit(0) failed: Unknown CUDA error 999"
    - cuInit results in CUDA_ERROR_UNKNOWN
    - "cuInit: UNKNOWN ERROR (999)"
    - "cuInit: INTERNAL: CUDA_ERROR_UNKNOWN"
    - cuInit returned 999
    - "cudaGetDeviceCount() … Error 999: unknown error"
    - "cudaGetDeviceCount() failed. Status: unknown error"
    - cudaGetDeviceCount returned 999
    - "failed to initialize CUDA: unknown error"
    - "/dev/nvidia-uvm: no such file or directory"
    - could not insert 'nvidia_uvm'
  explained_by:
    - open-kernel-module-required
    - driver-mismatch
    - wsl-no-gpu
    - driver-missing
    - driver-hung

docker-unavailable:
  title: Docker cannot be reached
  cause: The engine is not installed or not running, or this user may not use it.
  fix: Install and start Docker, add yourself to the `docker` group, and log in again.
  signs:
    - Cannot connect to the Docker daemon
    - permission denied while trying to connect to the Docker

container-toolkit-missing:
  title: Docker cannot pass a GPU to a container
  cause: The NVIDIA Container Toolkit is not installed, or Docker has not been restarted since.
  fix: >-
    Install `nvidia-container-toolkit`, run `sudo nvidia-ctk runtime configure --runtime=docker`,
    and restart Docker. For `--device nvidia.com/gpu=all`, also run
    `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`.
  signs:
    - could not select device driver … with capabilities
    - unresolvable CDI devices
    - failed to discover GPU vendor from CDI
    - "unknown or invalid runtime name: nvidia"
    - Unknown runtime specified nvidia
    - nvidia-container-runtime-hook … executable file not found
    - "nvidia-container-runtime: no such file or directory"

wsl-toolkit-too-old:
  title: The container toolkit is too old for this Windows driver
  cause: Drivers from 555 on need a library that older toolkits do not mount on WSL2.
  fix: Update to NVIDIA Container Toolkit 1.14.4 or later, or to Docker Desktop 4.31 or later.
  signs:
    - "cuInit: CUDA_ERROR_NOT_FOUND"
    - cuInit results in CUDA_ERROR_NOT_FOUND
    - "cuInit: … named symbol not found"
    - "Error 500: named symbol not found"
    - cudaGetDeviceCount … named symbol not found

container-lost-gpu:
  title: A running container lost its GPU
  cause: systemd reloaded its cgroups, which took away the container's access to the devices.
  fix: >-
    Recreate the container. To keep it from happening again, pass the GPU through CDI:
    `--device nvidia.com/gpu=all`.
  signs:
    - "Failed to initialize NVML: Unknown Error"
    - "NVMLError_Unknown: Unknown Error"
    - nvmlInit … NVML_ERROR_UNKNOWN

native-windows:
  effect: no-gpu
  tensorflow_only: true
  title: TensorFlow cannot use this GPU on Windows itself
  cause: >-
    No release after 2.10 uses a GPU on native Windows, and 2.10 is older than Blackwell. Some of
    the NVIDIA packages that `tensorflow[and-cuda]` needs exist only for Linux.
  fix: >-
    Work in WSL2: run `wsl --install`, keep NVIDIA's driver in Windows, and install Python and
    TensorFlow inside that Linux. To stay on Windows and use the CPU, install plain `tensorflow`
    and Microsoft's Visual C++ Redistributable.
  signs:
    - GPU support is not available on native Windows
    - Could not load dynamic library 'cudart64_ … .dll
    - "dlerror: cublas64_"
    - "dlerror: cublasLt64_"
    - "dlerror: cudart64_"
    - "dlerror: cudnn64_"
    - "dlerror: cufft64_"
    - "dlerror: curand64_"
    - "dlerror: cusolver64_"
    - "dlerror: cusparse64_"
    - nvcuda.dll not found
    - DLL load failed while importing _pywrap_tensorflow
    - "DLL load failed: & pywrap_tensorflow"
    - No matching distribution found for nvidia- & win_amd64
    - satisfies the requirement nvidia- & win_amd64
    - ResolutionImpossible & nvidia-nccl & win_amd64
    - wheel for the current platform & nvidia-nccl & win_amd64
    - wheels with a matching platform tag & nvidia-nccl & win_amd64
  symptoms:
    - No matching distribution found for nvidia-nccl
    - satisfies the requirement nvidia-nccl
    - Could not load dynamic library … .dll
    - Could not locate cudnn … .dll
    - Could not load library cudnn … .dll
    - cudart64_ … .dll not found
    - cudnn64_ … .dll not found
    - zlibwapi.dll
  unless:
    - macosx
    - manylinux
    - linux_x86_64
    - linux_aarch64

no-visible-device:
  effect: no-gpu
  title: CUDA sees no GPU
  cause: >-
    `CUDA_VISIBLE_DEVICES` is empty or names a GPU that is not there, or a container was started
    without a GPU.
  after_fix: Unset `CUDA_VISIBLE_DEVICES`, or set it to a UUID from `nvidia-smi -L`.
  fix: >-
    Give `docker run` the option `--gpus all`. Unset `CUDA_VISIBLE_DEVICES`, or set it to a UUID
    from `nvidia-smi -L`.
  signs:
    - CUDA_ERROR_NO_DEVICE
    - cudaErrorNoDevice
    - no CUDA-capable device is detected
    - "cuInit: UNKNOWN ERROR (303)"
    - "Failed call to cuInit: UNKNOWN ERROR (34)"
    - CUDA_ERROR_STUB_LIBRARY
    - "libcuda.so.1: cannot open shared object file"
    - kernel driver does not appear to be running on this host
    - "no NVIDIA GPU device is present"
    - The NVIDIA Driver was not detected
    - Found no NVIDIA driver on your system
    - No CUDA GPUs are available
  symptoms:
    - "Num GPUs Available: 0"
    - Could not find cuda drivers on your machine
  explained_by:
    - open-kernel-module-required
    - driver-mismatch
    - wsl-no-gpu
    - driver-missing
    - driver-hung
    - driver-too-old
    - fabric-manager-missing
    - cuda-init-failed
    - container-toolkit-missing
    - wsl-toolkit-too-old
    - container-lost-gpu
    - native-windows

gpu-memory-full:
  effect: survivable
  title: Another process holds the GPU's memory
  cause: >-
    There is too little free memory to start on this GPU. By default, a TensorFlow process or
    notebook takes nearly all of it until it ends. Nothing is wrong with the installation.
  fix: >-
    End the process that `nvidia-smi` lists, or choose another GPU with `CUDA_VISIBLE_DEVICES`. Set
    `TF_FORCE_GPU_ALLOW_GROWTH=true` so that processes can share.
  signs:
    - "cuDevicePrimaryCtxRetain: … out of memory"
    - cuCtxCreate … out of memory
    - failed initializing StreamExecutor … out of memory
    - unable to create StreamExecutor … out of memory
    - cudaSetDevice() on GPU … out of memory
    - implicit initialization on GPU … out of memory
  symptoms:
    - not supported by XLA service
    - CUDA_ERROR_OUT_OF_MEMORY
    - CUBLAS_STATUS_ALLOC_FAILED
    - CUDNN_STATUS_ALLOC_FAILED
    - Failure to initialize cublas may be due to OOM
  # A model that is too large for a free GPU.
  unless:
    - OOM when allocating tensor
    - ran out of memory trying to allocate
    - Out of memory while trying to allocate
    - CUDA out of memory. Tried to allocate

fix-replaced:
  title: A stock TensorFlow has replaced the one that `fix` installed
  cause: >-
    uv, conda and Poetry do not read the pin that holds it, and pip passes it with
    `--force-reinstall`, `--isolated` or `PIP_CONSTRAINT`.
  fix: Run `tf-blackwell fix --verbose`, and add the lines that it prints to your project.

fix-moved:
  title: pip.conf names a file that is not in this environment
  cause: >-
    `fix` pinned TensorFlow's release in a file that pip.conf names by its full path. The project
    has since been moved or copied, or that file was deleted. Without it, every `pip install` fails.
  fix: Run `tf-blackwell fix`, which repairs the pin, or `tf-blackwell fix --undo`, which removes it.
  signs:
    - "No such file or directory: … share/tf-blackwell/constraints.txt"

fix-hides-constraints:
  severity: warning
  title: The pin that `fix` added may hide constraints of yours
  cause: pip takes its constraints from one level of its settings, and yours are at another.
  fix: Run `tf-blackwell fix`, which removes its pin and prints the line to add to yours.

gpu-libraries-missing:
  effect: no-gpu
  tensorflow_only: true
  title: TensorFlow cannot load its CUDA libraries, and runs on CPU
  cause: >-
    The official images have cuDNN 8 where 9 is needed, 2.21.0 does not look in cuSOLVER's folder,
    and CUDA 13 does not provide CUDA 12's libraries.
  fix: >-
    In a venv or conda environment, run `tf-blackwell fix`. With Docker, use any image from this
    project: `make build`.
  after_fix: &reinstall >-
    A file of NVIDIA's is missing or damaged, or another copy comes first. Take CUDA's folders out
    of `PATH`, `LD_LIBRARY_PATH` and `XLA_FLAGS`. If that does not help, reinstall that package at
    the same version, with `pip install --force-reinstall --no-deps`.
  signs:
    - Cannot dlopen some GPU libraries
    - Skipping registering GPU devices
    - missing libraries mentioned above are installed properly if you would like to use GPU
  # TensorFlow tries several paths for each, and logs those that fail.
  symptoms:
    - "libcudnn.so.9: cannot open shared object file"
    - "libcusolver.so.11: cannot open shared object file"
    - "libcublas.so.12: cannot open shared object file"
    - "libcublasLt.so.12: cannot open shared object file"
    - "libcudart.so.12: cannot open shared object file"
    - "libcufft.so.11: cannot open shared object file"
    - "libcusparse.so.12: cannot open shared object file"
    - "libcudnn.so.8: cannot open shared object file"
    - "libcudart.so.11.0: cannot open shared object file"
  explained_by: [native-windows]

shared-libraries-clash:
  title: This project's TensorFlow stopped, because the process has the wrong CUDA libraries
  cause: >-
    A process has one library of each name, so TensorFlow and torch share whichever CUDA and cuDNN
    were loaded first. These are known to crash.
  fix: >-
    Do what the message says. Usually that is to begin the program with `import tensorflow` and then
    `import torch`, to reinstall the cuDNN that it names, or to take a folder out of
    `LD_LIBRARY_PATH`.
  signs:
    - "RuntimeError: tf-blackwell:"
    - To go on regardless, set TF_BLACKWELL_ANY_LIBRARIES

cudnn-too-old:
  title: The cuDNN that was loaded is too old
  cause: >-
    Another package downgraded it, or an older copy comes first in `LD_LIBRARY_PATH`. TensorFlow
    2.21 loads cuDNN 9.3 to 9.5, and then finds no way to run a convolution with them.
  fix: >-
    Run `tf-blackwell fix`. By hand, run
    `pip install --force-reinstall --no-deps "nvidia-cudnn-cu12==9.26.*"`, and take other copies
    out of `LD_LIBRARY_PATH`. In this project's images, pip cannot replace TensorFlow's cuDNN.
  fix_elsewhere: >-
    Install the cuDNN that your framework was built with, or a later one of the same major version,
    and take other copies off the library path.
  after_fix: *reinstall
  signs:
    - "Loaded runtime CuDNN library: … but source was compiled with"
    - Autotuner could not find any supported configs … cudnn-conv
    - CuDNN library needs to have matching major version
    - any supported configs for HLO & __cudnn$conv
    - "cuDNN version incompatibility: PyTorch was compiled against"
  explained_by: [shared-libraries-clash]

llvm-clash:
  title: Two copies of LLVM clash in one process
  cause: >-
    The official TensorFlow, from 2.20, makes its LLVM global. A library with its own copy then
    crashes as it loads, as triton does, which torch imports for its first optimizer.
  fix: >-
    Put `import triton`, or whichever library crashed, before `import tensorflow`. Or use an image
    or wheel from this project, whose TensorFlow keeps its LLVM to itself.
  fix_elsewhere: >-
    Put `import triton`, or whichever library crashed, before every other import. If something
    imports a TensorFlow that you do not use, uninstall TensorFlow.
  signs:
    - inconsistency in registered CommandLine options
    - "CommandLine Error: Option … registered more than once"
    - "CommandLine Error: Option … already exists"
    # The stacks of Python's fault handler and of gdb, while the library is being loaded.
    - triton/knobs.py & in create_module & Segmentation fault
    - triton/__init__.py & in create_module & Segmentation fault
    - libtriton.so & call_init & SIGSEGV
  symptoms:
    - Segmentation fault & import triton
    - Segmentation fault & import tensorflow, triton
    - Segmentation fault & triton/knobs.py
    - segfault at … in libtriton.so

mixed-gpu-models:
  title: One XLA program was run on two different GPU models
  cause: XLA compiles for the first GPU, and cannot run the result on another model.
  fix: >-
    Expose only one model: `--gpus device=UUID`, or `CUDA_VISIBLE_DEVICES=UUID`, with a UUID from
    `nvidia-smi -L`.
  signs:
    - executable is built for device
    - cannot run it on device … of type

ptx-version-abort:
  tensorflow_only: true
  title: XLA aborts in LLVM on this GPU
  cause: >-
    This TensorFlow asks for a PTX version that is older than the GPU. 2.22 does so on 10.0, 10.3
    and 12.1, and its nightlies also on 12.0.
  fix: Use TensorFlow 2.21, as `make build` does, or a source build.
  after_fix: Use TensorFlow 2.21.
  signs:
    - PTX version … does not support target
    - Minimum required PTX version is
    - Either remove the PTX version to use the default

ptxas-too-old:
  effect: survivable
  title: XLA found a ptxas that does not know this GPU
  cause: >-
    An older CUDA on `PATH` or in `/usr/local/cuda` comes before pip's, or 2.19's `and-cuda` extra
    installed 12.5. Inference may work while the backward pass fails.
  fix: >-
    Run `tf-blackwell fix`, or use an image from this project. By hand, install
    `nvidia-cuda-nvcc-cu12>=12.8`, and put its `nvidia/cuda_nvcc/bin` first on `PATH`.
  fix_elsewhere: >-
    Upgrade your framework and `nvidia-cuda-nvcc-cu12`, to 12.8 or later, and take any older CUDA
    off `PATH`.
  after_fix: *reinstall
  signs:
    - ptxas does not support CC
    - is not defined for option 'gpu-name'
    - ptxas too old
    - PTX assembler is too old
    - Unsupported .version … current version is
    - Your CUDA software stack is old
  symptoms:
    - Autotuner could not compile any configs

ptxas-missing:
  effect: survivable
  title: XLA finds no ptxas
  cause: >-
    XLA needs NVIDIA's assembler at run time, and it is in none of the places that XLA searches.
  fix: >-
    Run `tf-blackwell fix`, or use an image from this project. By hand, install
    `nvidia-cuda-nvcc-cu12>=12.8`, and put its `nvidia/cuda_nvcc/bin` on `PATH`.
  fix_elsewhere: >-
    Install `nvidia-cuda-nvcc-cu12>=12.8`, and put its `nvidia/cuda_nvcc/bin` on `PATH`.
  after_fix: *reinstall
  signs:
    - No PTX compilation provider is available
    - Neither ptxas/nvlink nor
    - Couldn't find a suitable version of ptxas
    - Failed to launch ptxas
    - bin/ptxas not found
    - Couldn't invoke … ptxas --version
  explained_by: [ptxas-too-old]

libdevice-missing:
  effect: survivable
  title: XLA finds no libdevice
  cause: libdevice is not under any of the CUDA folders that XLA searches. It does not use `PATH`.
  fix: >-
    Run `tf-blackwell fix`, or use an image from this project. By hand, set
    `XLA_FLAGS=--xla_gpu_cuda_data_dir=DIR`, where `DIR` holds `nvvm/libdevice`, as pip's `nvidia/cuda_nvcc` does.
  fix_elsewhere: Set `XLA_FLAGS=--xla_gpu_cuda_data_dir=DIR`, where `DIR` holds `nvvm/libdevice`.
  after_fix: *reinstall
  signs:
    - libdevice not found at
    - Can't find libdevice directory
    - libdevice is required by this HLO module
  symptoms:
    - JIT compilation failed
  unless:
    - PTX JIT compilation failed

no-kernel-image:
  tensorflow_only: true
  title: This TensorFlow has no kernels for this GPU
  cause: It holds no machine code for the GPU's capability, and only PTX for newer ones.
  fix: Build for the GPU's capability. `make doctor` prints the command.
  after_fix: &other_gpu >-
    If you gave `--cc`, add this GPU's capability to it. Otherwise, please report this with the
    output of `--verbose`.
  signs:
    - no kernel image is available
    - CUDA_ERROR_NO_BINARY_FOR_GPU
    - cudaErrorNoKernelImageForDevice

arch-locked-ptx:
  tensorflow_only: true
  title: The official TensorFlow 2.18 to 2.20 cannot load their kernels on Blackwell
  cause: >-
    Most of their kernels have PTX that is locked to Hopper. No other driver, CUDA or cuDNN helps.
  fix: >-
    In a venv or conda environment, run `tf-blackwell fix`, which keeps your release. For an image
    of your own, add `--image` and `--tag`. For a new image, run `make build CC=12.0`, with
    `TF=2.20`, `TF=2.19` or `TF=2.18` to stay on that release.
  after_fix: *other_gpu
  signs:
    - CUDA_ERROR_INVALID_PTX
    - cudaErrorInvalidPtx
    - a PTX JIT compilation failed
    - sm_90a' cannot be compiled to future architecture
  # What follows any module that did not load, and often all that is pasted.
  symptoms:
    - cuModuleGetFunction … CUDA_ERROR_INVALID_HANDLE
    - CUDA_ERROR_INVALID_HANDLE
  # Neither 2.21, which adds the "a", nor a retargeted TensorFlow has such PTX.
  unless:
    - compatible with compute capability 12.0a
    - This TensorFlow was retargeted by tf-blackwell

other-framework:
  effect: survivable
  title: PyTorch, JAX or another framework cannot use this GPU as it is installed
  cause: >-
    That package, or an extension of it, has no kernels for this GPU (`sm_120` on RTX 50), or lacks
    its CUDA libraries. This project builds only TensorFlow, so nothing here helps.
  fix: >-
    Install its own build for CUDA 12.8 or later, such as
    `pip install -U torch --index-url https://download.pytorch.org/whl/cu128` or
    `pip install -U "jax[cuda12]"`, and then reinstall any compiled extensions.
  signs:
    - is not compatible with the current PyTorch installation
    - "RuntimeError: CUDA error: no kernel image is available"
    - "AcceleratorError: CUDA error: no kernel image is available"
    - XlaRuntimeError … no kernel image is available
    - JaxRuntimeError … no kernel image is available
    - The current PyTorch install supports CUDA capabilities
    - the CCs this version of PyTorch was built for
    - Your installed torch … does not include kernels for this GPU
    - a CUDA-enabled jaxlib is not installed
    - jaxlib/cuda/versions_helpers.cc … library was not found
    - Torch not compiled with CUDA enabled

cudnn-rnn-failed:
  title: cuDNN failed to run an LSTM or GRU
  cause: >-
    This was seen on Blackwell with NVIDIA's container of TensorFlow 2.17. It also happens when the
    GPU's memory is full.
  fix: >-
    Check the free memory with `nvidia-smi`, and try a smaller batch. Use a row whose `cudnn-lstm`
    check passes in `make verify`, or give the layer `use_cudnn=False`, which is slower.
  after_fix: >-
    Check the free memory with `nvidia-smi`. If there is enough, give such a layer
    `use_cudnn=False`, which is slower.
  fix_elsewhere: >-
    Check the free memory with `nvidia-smi`, and try a smaller batch. On Windows, an RTX 50 card
    needs a current TensorFlow in WSL2.
  signs:
    - Failed to call DoRnnForward
    - Failed to call DoRnnBackward
    - Failed to call ThenRnnForward
    - Failed to call ThenRnnBackward
    - CUDNN_STATUS_ … 'cudnnRNNForward
    - CUDNN_STATUS_ … 'cudnnRNNBackward
  symptoms:
    - OP_REQUIRES failed at cudnn_rnn_ops.cc
  unless:
    - OOM when allocating tensor
    - Dnn is not supported
    - RNN mask that does not correspond to right-padded
  explained_by: [gpu-memory-full, cudnn-too-old, no-kernel-image, arch-locked-ptx]

transformers-without-tf:
  title: This transformers cannot run TensorFlow models
  cause: transformers 5 has no TensorFlow classes, and late 4.x releases cannot load their weights.
  fix: Use the `huggingface` flavor, `make build FLAVOR=huggingface`, which has versions that work.
  fix_elsewhere: Use the PyTorch classes, whose names have no `TF`, or an earlier transformers 4.
  signs:
    - cannot import name 'TF … from 'transformers'
    - module transformers has no attribute TF
    - module transformers.models … has no attribute TF
    - Could not import module 'TF
    - "safe_open' object is not iterable"
  explained_by: [keras3-with-transformers]

keras3-with-transformers:
  title: transformers needs Keras 2, which is the package tf-keras
  cause: TensorFlow comes with Keras 3, and no tf-keras of TensorFlow's version is installed.
  fix: >-
    Use the `huggingface` flavor, `make build FLAVOR=huggingface`. Or install the tf-keras that has
    TensorFlow's minor version; any other makes pip replace TensorFlow.
  fix_elsewhere: >-
    If you use only PyTorch, set `USE_TF=0` or uninstall TensorFlow. Otherwise install the tf-keras
    that has TensorFlow's minor version.
  signs:
    - version of Keras is Keras 3, but this is not yet supported in Transformers
    - install the backwards-compatible tf-keras package
    - No module named 'tf_keras'

mixed-keras-versions:
  title: The program mixes Keras 3 with Keras 2, which is the package tf-keras
  cause: >-
    transformers uses Keras 2, and `tensorflow.keras` is Keras 3 if it is imported first. A model of
    one refuses the other's optimizer, and silently ignores its mixed-precision policy.
  fix: >-
    Set `TF_USE_LEGACY_KERAS=1` before Python starts, as the `huggingface` flavor does. Import from
    `tensorflow.keras` or `tf_keras`, and not from `keras`.
  signs:
    - "Could not interpret optimizer identifier: <keras.src.optimizers"
    - "Could not interpret optimizer identifier: <tf_keras.src.optimizers"
  symptoms:
    - Could not interpret optimizer identifier & transformers

# A crash that no other rule explains. clues.py has the lines that show one.
unknown-failure:
  title: The program failed, and doctor does not know why
  cause: >-
    The log has a traceback, an abort, a segfault or a CUDA error that no rule explains. The fault
    may be in the program itself.
  fix: >-
    Start from the quoted line. Run `tf-blackwell doctor` without a log, to examine the machine. Run
    the program again with `PYTHONFAULTHANDLER=1 CUDA_LAUNCH_BLOCKING=1`, and keep all its output
    with `>log.txt 2>&1`. When you ask for help, post that log and `tf-blackwell doctor --json`.

jit-warning:
  tensorflow_only: true
  severity: info
  title: This TensorFlow has no native code for this GPU
  cause: >-
    The driver must compile each kernel from PTX on first use. With the official 2.21 and later that
    only takes time, and the "30 minutes" warning is a notice. The official 2.17 to 2.20 print the
    same words on Blackwell, and then crash at a kernel.
  fix: >-
    Run `tf-blackwell fix`, or use an image, `make build`, for native kernels on this GPU. That
    TensorFlow names the GPUs for which it is native, in place of the "30 minutes" warning.
  after_fix: *other_gpu
  symptoms:
    - CUDA kernels will be jit-compiled from PTX
    - not built with CUDA kernel binaries compatible with compute capability
    - which could take 30 minutes or longer
    - "tf-blackwell: this TensorFlow lacks native kernels"
