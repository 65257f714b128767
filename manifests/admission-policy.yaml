# Makes the names that ksync records trustworthy. `ksync install` applies these policies with the custom resources.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: syncwindows.sync.kuvryn.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [sync.kuvryn.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [syncwindows]
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: oldSpec
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec)"
    - name: changed
      expression: >-
        (variables.spec.map(field, field) + variables.oldSpec.map(field, field))
        .filter(field, variables.spec[?field] != variables.oldSpec[?field])
  validations:
    # A window in one person's name says what that person has written. Another can only end it.
    - expression: >-
        variables.spec.?owner.orValue(request.userInfo.username) == request.userInfo.username ||
        variables.changed.all(field, field in ['until', 'liftedBy']) &&
        (size(variables.changed) == 0 || 'liftedBy' in variables.changed && has(object.spec.liftedBy))
      messageExpression: "'spec.owner must be your own user name, ' + request.userInfo.username + ', or absent'"
      reason: Forbidden
    - expression: >-
        !('liftedBy' in variables.changed) || variables.spec.?liftedBy.orValue(request.userInfo.username) == request.userInfo.username
      messageExpression: "'spec.liftedBy must be your own user name, ' + request.userInfo.username"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: syncwindows.sync.kuvryn.io
spec:
  policyName: syncwindows.sync.kuvryn.io
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: applications.sync.kuvryn.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [sync.kuvryn.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [applications]
  # One with another UID is from a backup, and counts for nothing.
  matchConditions:
    - name: names-a-person
      expression: >-
        object.metadata.?annotations[?'sync.kuvryn.io/suspend-changed-by'].orValue('').startsWith(oldObject.metadata.uid + '/') &&
        object.metadata.?annotations[?'sync.kuvryn.io/suspend-changed-by'] != oldObject.metadata.?annotations[?'sync.kuvryn.io/suspend-changed-by']
  variables:
    - name: claim
      expression: object.metadata.annotations['sync.kuvryn.io/suspend-changed-by']
    - name: generation
      expression: int(variables.claim.split(' ')[0].split('/')[1])
  validations:
    - expression: >-
        variables.generation < object.metadata.generation ||
        variables.claim == oldObject.metadata.uid + '/' + string(object.metadata.generation) + ' ' + request.userInfo.username
      message: the annotation sync.kuvryn.io/suspend-changed-by must name this very change and your own user name
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: applications.sync.kuvryn.io
spec:
  policyName: applications.sync.kuvryn.io
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: revisions.sync.kuvryn.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [sync.kuvryn.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [revisions, revisions/status]
  # A write of the status can change nothing else, so without an approval in it there is nothing to check.
  matchConditions:
    - name: may-name-a-person
      expression: request.?subResource.orValue('') == '' || (has(object.status) && has(object.status.approval))
  variables:
    - name: spec
      expression: dyn(object.spec)
    - name: oldSpec
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.spec)"
    # The fields of the spec that this request sets or alters.
    - name: written
      expression: >-
        variables.spec.filter(field,
        !(field in variables.oldSpec) || variables.spec[field] != variables.oldSpec[field])
    - name: removed
      expression: variables.oldSpec.filter(field, !(field in variables.spec))
    - name: isController
      expression: >-
        authorizer.group('sync.kuvryn.io').resource('revisions').subresource('status')
        .namespace(request.namespace).check('patch').allowed()
    # What the controller rewrites when it seals a snapshot, changes to another key, or takes a Revision over.
    - name: maintained
      expression: "['snapshot', 'desiredStateHash', 'applicationUID', 'inputs', 'earlier']"
    - name: keepsRestore
      expression: >-
        'restores' in variables.spec && 'restores' in variables.oldSpec &&
        ['revision', 'requestedBy', 'runHooks', 'planDigest', 'force'].all(field, variables.spec.restores[?field] == variables.oldSpec.restores[?field])
    # A message cannot use the authorizer, so it names a field from this list.
    - name: edited
      expression: (variables.written + variables.removed).filter(field, !(field in ['approval', 'rollback', 'retry']))
    - name: frozen
      expression: >-
        variables.edited.filter(field,
        !((field in variables.maintained || (field == 'restores' && variables.keepsRestore)) && variables.isController))
    # A Revision from a backup brings the names that were checked when they were written. Its approval is for the
    # plan of another UID, so it approves nothing.
    - name: isRestored
      expression: oldObject == null && 'applicationUID' in variables.spec
    # An expression can ask the authorizer only twice, so the schema allows two, and each has its own validation.
    - name: overrides
      expression: "'approval' in variables.written && !variables.isRestored ? variables.spec.approval.?overrides.orValue([]) : []"
    # A digest of release 0.1.0 does not end in the mark of today's format. The controller replaces it once.
    - name: rekeysApproval
      expression: >-
        'approval' in variables.oldSpec && variables.spec.approval.approvedBy == variables.oldSpec.approval.approvedBy &&
        size(variables.oldSpec.approval.planDigest) == 64 && !variables.oldSpec.approval.planDigest.endsWith('00000002') &&
        variables.isController
    # These tie a Revision to its Application. Another value would move it, hide it, or have it deleted or never deleted.
    - name: retied
      expression: >-
        ['labels', 'ownerReferences', 'finalizers'].filter(field,
        oldObject != null && dyn(object.metadata)[?field] != dyn(oldObject.metadata)[?field])
    - name: recordsApproval
      expression: >-
        has(object.status) && has(object.status.approval) &&
        !(oldObject != null && has(oldObject.status) && has(oldObject.status.approval) &&
        (oldObject.status.approval == object.status.approval ||
        (!('applicationUID' in variables.oldSpec) && oldObject.status.approval.approvedBy == object.status.approval.approvedBy)))
  validations:
    - expression: >-
        !('approval' in variables.written) || object.spec.approval.approvedBy == request.userInfo.username ||
        variables.isRestored || variables.rekeysApproval
      messageExpression: "'spec.approval.approvedBy must be your own user name, ' + request.userInfo.username"
      reason: Forbidden
    - expression: >-
        !('rollback' in variables.written) || object.spec.rollback.requestedBy == request.userInfo.username ||
        variables.isRestored
      messageExpression: "'spec.rollback.requestedBy must be your own user name, ' + request.userInfo.username"
      reason: Forbidden
    - expression: >-
        !('retry' in variables.written) || object.spec.retry.requestedBy == request.userInfo.username ||
        variables.isRestored
      messageExpression: "'spec.retry.requestedBy must be your own user name, ' + request.userInfo.username"
      reason: Forbidden
    - expression: >-
        size(variables.overrides) < 1 || authorizer.group('sync.kuvryn.io').resource('syncwindows')
        .namespace(variables.overrides[0].namespace).check('override').allowed()
      messageExpression: "'overriding this freeze needs the verb override on syncwindows in the namespace ' + variables.overrides[0].namespace"
      reason: Forbidden
    - expression: >-
        size(variables.overrides) < 2 || authorizer.group('sync.kuvryn.io').resource('syncwindows')
        .namespace(variables.overrides[1].namespace).check('override').allowed()
      messageExpression: "'overriding this freeze needs the verb override on syncwindows in the namespace ' + variables.overrides[1].namespace"
      reason: Forbidden
    - expression: oldObject == null || size(variables.frozen) == 0
      messageExpression: "'spec.' + variables.edited[0] + ' cannot be changed; only approval, rollback and retry can'"
      reason: Forbidden
    - expression: >-
        size(variables.retied) == 0 ||
        authorizer.group('sync.kuvryn.io').resource('revisions')
        .namespace(request.namespace).name(request.name).check('delete').allowed()
      messageExpression: "'metadata.' + variables.retied[0] + ' can be changed only by whoever may delete the Revision'"
      reason: Forbidden
    - expression: oldObject != null || variables.isController
      message: only the controller, which may patch revisions/status, creates Revisions; commit to git instead
      reason: Forbidden
    - expression: >-
        !variables.recordsApproval ||
        (has(object.spec.approval) &&
        object.status.approval.approvedBy == object.spec.approval.approvedBy &&
        object.status.approval.planDigest == object.spec.approval.planDigest) ||
        (has(object.spec.restores) && has(object.spec.restores.requestedBy) &&
        object.status.approval.approvedBy == object.spec.restores.requestedBy)
      message: status.approval must repeat spec.approval, or name the user in spec.restores.requestedBy
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: revisions.sync.kuvryn.io
spec:
  policyName: revisions.sync.kuvryn.io
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: applicationsets.sync.kuvryn.io
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # An approval that comes with a new set is for another UID, so it approves nothing.
      - apiGroups: [sync.kuvryn.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [applicationsets]
  validations:
    - expression: >-
        !has(object.spec.approval) || object.spec.?approval == oldObject.spec.?approval ||
        object.spec.approval.approvedBy == request.userInfo.username
      messageExpression: "'spec.approval.approvedBy must be your own user name, ' + request.userInfo.username"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: applicationsets.sync.kuvryn.io
spec:
  policyName: applicationsets.sync.kuvryn.io
  validationActions: [Deny]
