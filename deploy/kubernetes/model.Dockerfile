# A ConfigMap holds 1 MiB, so the model travels as an image. In the folder that holds it:
#   docker build --file PATH/TO/model.Dockerfile --tag registry.example.com/news-model:1 .
FROM busybox:1.37
COPY --chown=10001:10001 news.model /news.model
USER 10001:10001
CMD ["cp", "/news.model", "/models/news.model"]
