apiVersion: nfd.openshift.io/v1
kind: NodeFeatureDiscovery
metadata:
  name: nfd-instance
spec:
  worker:
    config:
      sources:
        pci:
          deviceLabelFields: [vendor]
