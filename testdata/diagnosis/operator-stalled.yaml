# A custom resource says that it is stalled, and nothing says more.
# expect: NotReady Database/main
# says: Stalled=True (UnsupportedVersion)
# chain: Database
# simulated: no operator runs
# beforehand: no, it depends on what a controller does
---
apiVersion: example.com/v1
kind: Database
metadata: {name: main}
spec: {size: 1}
status:
  conditions: [{type: Stalled, status: "True", reason: UnsupportedVersion, message: "version 99 is unknown"}] #-
#+   conditions: [{type: Ready, status: "True", reason: Ready, message: "ok"}]
