# Tests against real servers, which they start on loopback: S3, an OCI registry and Slurm.

TAGS += cluster
RCLONE = .tools/rclone/bin/rclone
CLUSTER_TEST = PATH="$(CURDIR)/$(dir $(RCLONE)):$$(scripts/find-go):$$PATH:/usr/sbin" go test -trimpath -count=1 -tags cluster

.PHONY: cluster-servers test-cluster bench-cluster

cluster-servers: $(RCLONE)
	@scripts/need demo cluster
	@scripts/need-servers

test-cluster: cluster-servers
	$(CLUSTER_TEST) -timeout 30m -run Cluster ./...

bench-cluster: cluster-servers
	$(CLUSTER_TEST) -p 1 -run '^$$' -bench . -benchtime 1x ./stage/cache/remote ./orchestrator/slurm

# Debian's rclone is too old to serve S3.
$(RCLONE):
	micromamba create -q -y -p "$(CURDIR)/.tools/rclone" -c conda-forge rclone
