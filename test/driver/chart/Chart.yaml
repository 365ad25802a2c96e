apiVersion: v2
name: test-driver
description: The test driver, with the names and values that nodeward knows from Fluid's chart
version: 0.0.0
