"""Prints the Authorization header that botocore gives the request on stdin, at that request's own time."""

import json
import sys
from datetime import datetime
from unittest.mock import patch

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

sent = json.load(sys.stdin)
# The HTTP client adds its headers after the signing, in botocore too.
headers = {name: value for name, value in sent["headers"].items() if name.startswith(("content-type", "x-amzn-"))}
request = AWSRequest("POST", sent["url"], headers, sent["body"].encode())
time = datetime.strptime(sent["headers"]["x-amz-date"], "%Y%m%dT%H%M%SZ")
with patch("botocore.auth.get_current_datetime", return_value=time):
    SigV4Auth(Credentials("AKIDEXAMPLE", sent["secret"], sent["token"]), "bedrock", "eu-west-1").add_auth(request)
print(json.dumps(request.headers["Authorization"]))
