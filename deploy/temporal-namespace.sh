#!/bin/sh
# Create the namespace, with its retention and Cerebrum's search attributes. Safe to repeat.
set -eu

# A server takes some seconds to serve after its port opens, and to notice a new namespace.
patiently() {
    for _ in $(seq 30); do
        "$@" && return
        sleep 2
    done
    return 1
}

namespace() {
    verb=update
    temporal operator namespace describe -n "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 || verb=create
    temporal operator namespace $verb --namespace "$TEMPORAL_NAMESPACE" --retention "$RETENTION"
}

patiently namespace
for attribute in CerebrumScenario:Keyword CerebrumTenant:Keyword CerebrumWaiting:Bool; do
    patiently temporal operator search-attribute create \
        --name "${attribute%:*}" --type "${attribute#*:}"
done
