apiVersion: v2
name: test-driver
description: A CSI driver for tests, with the same object names and values as Fluid's chart
version: 0.0.0
