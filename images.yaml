# yaml-language-server: $schema=images.schema.json
# One image for each row, or for each combination where a row lists several versions.
# docs/using/matrix.md describes every key.
images:
  # The first row is the default, tagged tf-blackwell:latest. It is 2.21.0 with cuDNN 9.26 because
  # that pair has been reported to train on an RTX 50 card.
  - tensorflow: 2.21.0
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    strategy: retarget

  # The same image with more packages, tagged tf-blackwell:huggingface and tf-blackwell:dev.
  - tensorflow: 2.21.0
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    flavor: huggingface

  - tensorflow: 2.21.0
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    flavor: dev

  # JupyterLab with transformers, tagged tf-blackwell:dev-huggingface.
  - tensorflow: 2.21.0
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    flavor: [dev, huggingface]

  # One image for every card from Turing on. It takes twice as long to retarget.
  - tensorflow: 2.21.0
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [7.5, 8.6, 9.0, 10.0, 10.3, 12.0]

  # For 570-series drivers.
  - tensorflow: 2.21.0
    cuda: 12.8
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    strategy: retarget

  # The newest release, and the three that many projects are pinned to.
  - tensorflow: [2.22.1, 2.20.0, 2.19.1, 2.18.1]
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    strategy: retarget

  # The official image, repaired. On 12.0 the driver compiles its kernels at run time.
  - tensorflow: 2.21.0
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    strategy: official

  # Compiled with Bazel: an hour or more on a large machine.
  - tensorflow: 2.21.0
    cuda: 12.9
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    strategy: source

  # The hermetic tables of 2.20 end at this CUDA. It is compiled against cuDNN 9.8.
  - tensorflow: 2.20.0
    cuda: 12.8
    cudnn: 9.26
    compute_capabilities: [8.6, 12.0]
    strategy: source
