prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = \
	contrib/prometheus/phased-alerts.yml \
	contrib/prometheus/phased-rules.yml \
	contrib/prometheus/prometheus.yml
EXTRA_DIST += contrib/prometheus/rules-test.yml
