# Sourced by the suites that need Node.
#
#   install_node_packages DIR PACKAGE@VERSION...
#
# installs Node 22 and the packages in DIR, and puts their commands on PATH. Node comes from npm
# too, because Debian's is older than the MCP tools accept.

install_node_packages() {
  local folder=$1
  shift
  command -v npm >/dev/null || { apt-get update -qq && apt-get install -y -qq npm; } >/dev/null
  mkdir -p "$folder"
  npm install --prefix "$folder" --silent --no-audit --no-fund --save-exact node@22.22.0 "$@"
  PATH="$(cd "$folder" && pwd)/node_modules/.bin:$PATH"
}
