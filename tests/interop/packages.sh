# Sourced by the suites that install packages of their own.

# install_python_packages VENV SUITE [PIP_OPTION...]
#
# Makes VENV, and installs the requirements.txt of the folder SUITE, pinned by its constraints.txt.
install_python_packages() {
  local venv=$1 suite=$2
  shift 2
  python -m venv "$venv"
  "$venv/bin/pip" install -q -r "$suite/requirements.txt" -c "$suite/constraints.txt" "$@"
}

# install_node_packages DIR PACKAGE@VERSION...
#
# Installs Node 22, the packages and those of DIR's package.json in DIR, and puts their commands on
# PATH. Node comes from npm too, because Debian's is older than the MCP tools accept. The date
# holds their own dependencies still: move it when a pin needs a later release.
install_node_packages() {
  local folder=$1
  shift
  command -v npm >/dev/null || { apt-get update -qq && apt-get install -y -qq npm; } >/dev/null
  mkdir -p "$folder"
  npm install --prefix "$folder" --silent --no-audit --no-fund --save-exact --before 2027-01-05 \
    node@22.22.0 "$@"
  PATH="$(cd "$folder" && pwd)/node_modules/.bin:$PATH"
}

# install_clients SUITE
#
# Installs the requirements.txt and package.json of the folder SUITE in $TOOLWEAVE_CLIENTS, a
# temporary folder that goes when the script ends.
install_clients() {
  TOOLWEAVE_CLIENTS=$(mktemp -d)
  export TOOLWEAVE_CLIENTS
  trap 'rm -rf "$TOOLWEAVE_CLIENTS"' EXIT
  install_python_packages "$TOOLWEAVE_CLIENTS/venv" "$1"
  # Node looks for packages beside the script.
  cp "$1/package.json" "$1"/*.mjs "$TOOLWEAVE_CLIENTS"
  install_node_packages "$TOOLWEAVE_CLIENTS"
}
