# EXPORT_DIR=$PWD/runs/demo/export docker compose -f export/compose.yaml up
services:
  tfsumm:
    # 2.20.0 lacks the Unicode data that models of format 1 need.
    image: tensorflow/serving:2.19.1
    entrypoint: tensorflow_model_server
    environment:
      # Without it, a T5's encoder takes twice as long on a processor that has only AVX2.
      TF_ENABLE_ONEDNN_OPTS: "1"
    command:
      - --port=8500
      - --rest_api_port=8501
      # It includes the wait, so it must outlast the queue that batching.config allows.
      - --rest_api_timeout_in_ms=120000
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
      - --monitoring_config_file=/config/monitoring.config
    ports:
      - 127.0.0.1:8500:8500
      - 127.0.0.1:8501:8501
    volumes:
      - ${EXPORT_DIR:?set EXPORT_DIR to the absolute path of a folder of numbered exports}:/models/tfsumm:ro
      - ./models.config:/config/models.config:ro
      - ./batching.config:/config/batching.config:ro
      - ./monitoring.config:/config/monitoring.config:ro
