# shellcheck shell=bash
# Apptainer reads this as a container starts. Unlike Docker, it brings the host's variables and home
# folder, with whatever a cluster's modules have set. It adds the host's variables afterwards, but
# for those that are set here, and drops one that is set empty. `--env` wins over all of this.
export PYTHONPATH='' PYTHONHOME='' PYTHONNOUSERSITE=1

# Until then, the host's variables are the lines of __exported_env__.
while IFS= read -r tf_blackwell_line; do
    case $tf_blackwell_line in
    LD_PRELOAD=* | PYTHONSTARTUP=* | CUDA_DIR=* | CUDA_PATH=* | CUDA_ROOT=* | CUDNN_PATH=*)
        export "${tf_blackwell_line%%=*}="
        ;;
    # A module's ptxas may be older than TensorFlow's own. Of two such flags, the last counts.
    XLA_FLAGS=*--xla_gpu_cuda_data_dir=*)
        export XLA_FLAGS="${tf_blackwell_line#*=} --xla_gpu_cuda_data_dir=/usr/local/cuda"
        ;;
    # These may name files that only the host has.
    SSL_CERT_FILE=* | REQUESTS_CA_BUNDLE=* | CURL_CA_BUNDLE=*)
        [ -e "${tf_blackwell_line#*=}" ] || export "${tf_blackwell_line%%=*}="
        ;;
    esac
done <<END
${__exported_env__:-}
END
unset tf_blackwell_line
