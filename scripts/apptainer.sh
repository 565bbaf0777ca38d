# shellcheck shell=sh
# Apptainer reads this as a container starts. Unlike Docker, it brings the host's variables and home
# folder, with whatever a cluster's modules have set. What is given with --env comes after this.
unset PYTHONPATH PYTHONHOME PYTHONUSERBASE PYTHONSTARTUP LD_PRELOAD
unset CUDA_DIR CUDA_PATH CUDA_ROOT CUDNN_HOME CUDNN_PATH CUDNN_ROOT
export PYTHONNOUSERSITE=1 CUDA_HOME=/usr/local/cuda

# A module's CUDA has an older ptxas than TensorFlow's own.
case ${XLA_FLAGS:-} in *--xla_gpu_cuda_data_dir=*)
    XLA_FLAGS=$(printf %s "$XLA_FLAGS" | sed 's/--xla_gpu_cuda_data_dir=[^ ]*//g') ;;
esac

# These may name files that only the host has.
[ -r "${SSL_CERT_FILE:-/}" ] || unset SSL_CERT_FILE
[ -r "${REQUESTS_CA_BUNDLE:-/}" ] || unset REQUESTS_CA_BUNDLE
[ -r "${CURL_CA_BUNDLE:-/}" ] || unset CURL_CA_BUNDLE
