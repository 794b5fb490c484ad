#!/bin/sh
# Makes a certificate authority and a certificate for each role of one cluster, in a new folder.
set -eu
folder="${1:?usage: make-certificates.sh FOLDER}"
umask 077
mkdir -- "$folder"
cd -- "$folder"

certificate() {
    name="$1"
    shift
    openssl req -x509 -days 365 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
        -subj "/CN=kompute-dask $name" -keyout "$name.key" -out "$name.pem" "$@"
}

certificate ca -addext keyUsage=critical,keyCertSign
for role in scheduler worker driver; do
    certificate "$role" -CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE
done
# Without the authority's key, nobody can add a member later.
rm ca.key
