apiVersion: v2
name: nodeward
description: Lets a CSI node plugin label its own Node, and nothing else
type: application
version: 0.2.0
appVersion: v0.2.0
keywords: [csi, fluid, admission-policy, security]
