# The versions that the notebooks are tested with. postBuild installs the package itself.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - anywidget==0.11.0
      - charset-normalizer==3.5.3
      - flatbuffers==26.12.11
      - huggingface-hub==2.10.0
      - ipykernel==7.4.0
      - ipywidgets==8.1.9
      - jupyter-server==2.21.3
      - jupyterlab==4.7.1
      - lazy-loader==0.6
      - llvmlite==0.50.0
      - matplotlib==3.11.2
      - ml-dtypes==0.7.0
      - nbformat==5.11.1
      - numba==0.68.1
      - numpy==2.5.5
      - onnx==1.24.0
      - pillow==13.1.0
      - platformdirs==4.16.0
      - safetensors==0.8.0
      - tflite==2.18.0
      - tqdm==4.70.2
