# This file defines the lists that an agent's `allow` can have, and the limit on their length. The templates and the
# nodeward commands both read it.
#
# The policy describes each change to a Node as a word and a key, such as "add taint example.com/busy". The chart turns
# the entries of `allow` into the same form, and the policy refuses each change that no entry covers.
#
# To add a list of keys, such as `capacities`:
#
#   1. Add an entry to keyLists below.
#   2. In policy/account-variables.yaml, add the variable that finds the changed keys, and add a line for it to
#      `changes`. In `refusingRules`, choose the rule that denies these changes.
#   3. Describe the list under `allow` in ../values.schema.json.
#   4. Add a field for the list to the struct Allow in cmd/nodeward/internal/chart/allow.go.
#   5. Run `go test ./cmd/nodeward/internal/chart`. It fails if the variable, its line in `changes`, the schema's entry
#      or the struct's field is missing. It cannot check anything else.
#   6. Add cases to test/policy/cases/agents.yaml, and run them with
#      `go test ./test/policy -run TestCases/agents.yaml`. Add the list to keymatch_test.go and limits_test.go there.
#   7. Run `make generate`, and look in docs/ for sentences that name the other lists.
#
# If the keys are inside a field that `fields` can allow today, there is more to do:
#
#   - Leave the field out of `changedFields`, and add it to $hasOwnList in ../templates/validate.yaml. The policy then
#     admits every change to the field that your variable does not find, such as a new order of its items.
#   - Search the profiles and the test cases for the field, and change them to use the new list.
#   - The chart will refuse users' values that list the field, so put the step to take into CHANGELOG.md.
#
# The audit annotation and the limit follow this file. So does `nodeward learn`, which will add keys to the new list
# unless they are reserved. The variable `refused` and internal/keymatch say which keys those are.

# The entries of these lists are exact keys, or prefixes that end in *.
#
#   name:      The name of the list in `allow`.
#   word:      The word that comes before a key when the policy describes a change.
#   variable:  The policy's variable that lists the keys that a request changes.
#   auditKey:  The audit annotation that records those keys for `nodeward learn`.
keyLists:
  - {name: labels, word: label, variable: changedLabels, auditKey: labels}
  - {name: annotations, word: annotation, variable: changedAnnotations, auditKey: annotations}
  - {name: addTaints, word: add taint, variable: addedTaints, auditKey: add-taints}
  - {name: removeTaints, word: remove taint, variable: removedTaints, auditKey: remove-taints}
  - {name: conditions, word: condition, variable: changedConditions, auditKey: conditions}
  - {name: finalizers, word: finalizer, variable: changedFinalizers, auditKey: finalizers}

# The entries of these lists are whole fields of a Node, such as spec.providerID. `nodeward learn` never adds to them.
fieldLists:
  - {name: fields, word: field, variable: changedFields, auditKey: fields}
  # The policy reports a dropped field as a changed field, so this list has no variable of its own.
  - {name: dropFields, word: drop}

# `cordon: true` allows this change.
cordonChange: field spec.unschedulable

# One service account may have this many entries in all, including those of its profile. With more, the policy could
# exceed the API server's cost limit. The same limit applies to driver.labels.values, and to the labels that select
# pools.
maxKeys: 600
# A prefix counts as this many keys, because the policy takes longer to match it.
prefixWeight: 20
