# A voter's node. See docs/operator.md.
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/vagusmaker && /opt/vagusmaker/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/vagusmaker /opt/vagusmaker
RUN useradd --uid 10001 --create-home vagusmaker && install -d -m 700 -o vagusmaker /data
USER 10001
ENV PATH="/opt/vagusmaker/bin:$PATH" VAGUSMAKER_HOME=/data
# The key and the journals. A node that loses its journals may answer a turn twice.
VOLUME /data
ENTRYPOINT ["vagusmaker"]
CMD ["node", "--pool"]
