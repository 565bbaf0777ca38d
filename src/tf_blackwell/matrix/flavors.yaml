# What each flavor adds to TensorFlow. {series} is TensorFlow's, such as 2.21.

runtime: {}

huggingface:
  pip:
    # 5.x has no TensorFlow classes, and 4.57 cannot load safetensors into them.
    - transformers==4.53.3
    - safetensors==0.5.3
    - datasets>=3
    - sentencepiece
    - tf-keras=={series}.*
  env:
    # transformers sets it too, but `from tensorflow.keras import …` before that gets Keras 3.
    - TF_USE_LEGACY_KERAS=1

dev:
  apt:
    - curl
    - g++
    - git
    - graphviz
    - less
    - make
    - openssh-client
    - procps
    - sudo
    # opencv-python links against these.
    - libgl1
    - libglib2.0-0
    - libxcb1
  pip:
    - graphviz
    - ipywidgets
    - jupyterlab
    # It serves TensorBoard on Jupyter's port, behind Jupyter's token.
    - jupyter-server-proxy
    - matplotlib
    - pandas
    # Keras draws a model with it.
    - pydot
    - scikit-learn
    - tensorboard
