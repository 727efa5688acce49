# The first model, which fills the control process's empty volume. The image holds the training
# data too, so keep it private. In a folder with nothing but what `router train` wrote:
#   docker build --file PATH/TO/model.Dockerfile --tag registry.example.com/news-model:1 .
FROM busybox:1.37
COPY --chown=10001:10001 . /first
USER 10001:10001
# The model goes last, so that a copy that was cut short is made again.
CMD ["sh", "-c", "cd /first && [ -e /models/news.model ] || cp -r news.model.* news.model /models"]
