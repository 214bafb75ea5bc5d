grafanadir = $(pkgdatadir)/grafana
dist_grafana_DATA = contrib/grafana/phased.json
