apiVersion: v2
name: nodeward
description: Lets a CSI node plugin label its own Node, and nothing else
type: application
version: 0.3.0
appVersion: v0.3.0
keywords: [csi, fluid, admission-policy, security]
