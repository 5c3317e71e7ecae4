"""An admin at the admin API of a running proxy."""

ADMIN_KEY = "admin-key"
KEYS = {"ops": {"key": ADMIN_KEY, "type": "admin"}}


class Admin:
    """Each method checks the status, which is a success unless `status` says otherwise."""

    def __init__(self, proxy):
        self.proxy = proxy

    def send(self, method, path, body=None, headers=None):
        return self.proxy.request(method, f"/admin/v1/{path}", ADMIN_KEY, headers, json=body)

    def get(self, path, status=None):
        return _checked(self.send("GET", path), status)

    def put(self, path, body, status=None, headers=None):
        return _checked(self.send("PUT", path, body, headers), status)

    def delete(self, path, status=None, headers=None):
        return _checked(self.send("DELETE", path, None, headers), status)

    def names(self, kind):
        return [entry["name"] for entry in self.get(kind)["data"]]

    def tools(self, gateway="team"):
        reply = self.proxy.request("GET", f"/v1/tools?model={gateway}", ADMIN_KEY)
        return [tool["function"]["name"] for tool in _checked(reply, None)["data"]]

    def knows(self, key):
        return self.proxy.request("GET", "/v1/models", key).status_code != 401


def _checked(reply, status):
    assert reply.status_code == status if status else reply.is_success, reply.text
    return reply.json()
