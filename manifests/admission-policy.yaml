# Makes the names recorded on a Revision trustworthy. `ksync install` applies it with the custom resources.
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
        ['revision', 'requestedBy', 'runHooks'].all(field, variables.spec.restores[?field] == variables.oldSpec.restores[?field])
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
