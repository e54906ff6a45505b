# deploy/image lays out the context and builds this.
FROM scratch
COPY convoy /usr/bin/convoy
# Empty folders, from which new volumes take their owner.
COPY --chown=65532:65532 mounts /
USER 65532:65532
WORKDIR /data
ENV PATH=/usr/bin XDG_STATE_HOME=/state
ENTRYPOINT ["convoy"]
CMD ["--help"]
