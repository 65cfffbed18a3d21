"""boto3 at the AWS KMS door, judged by OpenSSL. The argument names one stage of the test."""

import base64
import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import boto3
from botocore.client import BaseClient
from botocore.config import Config
from botocore.exceptions import ClientError

PLACE = "arn:aws:kms:us-east-1:000000000000:"
CONTEXT = {"table": "orders", "row": "é"}
MESSAGE = b"a message"


def connect(credentials: str = "all", attempts: int = 1, **changes: str) -> BaseClient:
    """A client with the credentials that `quorate token aws` has written to that file."""
    variables = (line.split("=") for line in Path(credentials).read_text().split())
    config = Config(
        parameter_validation=False, retries={"mode": "standard", "total_max_attempts": attempts}
    )
    arguments = {name.lower(): value for name, value in variables} | changes
    url = os.environ["AWS_ENDPOINT_URL_KMS"]
    return boto3.client("kms", endpoint_url=url, config=config, **arguments)


def shell(script: str) -> bytes:
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE).stdout


def fails(code: str, call: Callable[..., dict], status: int = 400, **parameters: object) -> dict:
    try:
        reply = call(**parameters)
    except ClientError as error:
        seen = error.response["Error"]["Code"], error.response["ResponseMetadata"]["HTTPStatusCode"]
        assert seen == (f"{code}Exception", status), error.response
        return error.response
    raise AssertionError(f"expected {code}, and got {reply}")


def metadata(name: str) -> dict:
    return kms.describe_key(KeyId=f"alias/{name}")["KeyMetadata"]


def sealed(name: str, **more: object) -> bytes:
    return kms.encrypt(KeyId=f"alias/{name}", Plaintext=MESSAGE, **more)["CiphertextBlob"]


def ecdsa(key_id: str, **more: object) -> dict:
    return {"KeyId": key_id, "Message": MESSAGE, "SigningAlgorithm": "ECDSA_SHA_256", **more}


def is_for(ciphertext: bytes, key_and_version: bytes) -> bool:
    Path("inspected").write_bytes(ciphertext)
    return b" %s " % key_and_version in b" ".join(shell("quorate inspect inspected").split())


def rotate() -> None:
    """Each request that follows a change is the agent's first chance to learn of it."""
    for name in ["data", "short-lived"]:
        Path(f"{name}.1").write_bytes(sealed(name))
    Path("signature.1").write_bytes(kms.sign(**ecdsa("alias/release"))["Signature"])
    first = kms.sign(**ecdsa("alias/limited"))
    Path("retired.1").write_bytes(first["Signature"])
    Path("ids").write_text(json.dumps({it: metadata(it)["KeyId"] for it in ["data", "release"]}))

    shell("quorate key rotate data --token data.token")
    assert is_for(sealed("data"), b"data 2")
    shell("quorate key rotate limited --now; quorate key retire limited --version 1 --now --yes")
    assert kms.sign(**ecdsa("alias/limited"))["KeyId"] != first["KeyId"]
    shell("quorate key rotate release --now")
    assert metadata("release")["KeyId"] != json.loads(Path("ids").read_text())["release"]

    shell("quorate key import old-rsa rsa.pem --use sign,decrypt")
    rsa = {"KeyId": "alias/old-rsa", "EncryptionAlgorithm": "RSAES_OAEP_SHA_256"}
    old = kms.encrypt(**rsa, Plaintext=MESSAGE)
    shell("quorate key rotate old-rsa --now")
    elsewhere = shell(
        "quorate key public old-rsa --out public\n"
        "openssl pkeyutl -encrypt -pubin -inkey public -in message "
        "-pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:sha256"
    )
    assert kms.decrypt(**rsa, CiphertextBlob=elsewhere)["Plaintext"] == MESSAGE
    new = kms.encrypt(**rsa, Plaintext=MESSAGE)
    assert old["KeyId"] != new["KeyId"]
    for reply in [old, new]:
        opened = kms.decrypt(**rsa, CiphertextBlob=reply["CiphertextBlob"])
        assert (opened["Plaintext"], opened["KeyId"]) == (MESSAGE, reply["KeyId"])
    shell("quorate key delete old-rsa --yes")
    restricted_grants()


def rotation() -> None:
    ids, old = json.loads(Path("ids").read_text()), Path("data.1").read_bytes()
    assert metadata("data")["KeyId"] == ids["data"]
    assert kms.decrypt(CiphertextBlob=old, KeyId=ids["data"])["Plaintext"] == MESSAGE
    moved = kms.re_encrypt(CiphertextBlob=old, DestinationKeyId=ids["data"])["CiphertextBlob"]
    assert is_for(moved, b"data 2")
    fails("KMSInvalidState", kms.decrypt, CiphertextBlob=Path("short-lived.1").read_bytes())
    assert kms.decrypt(CiphertextBlob=sealed("short-lived"))["Plaintext"] == MESSAGE

    first, second = ids["release"], metadata("release")["KeyId"]
    for version, key_id in enumerate([first, second], start=1):
        public = (
            f"quorate key public release --version {version} | openssl pkey -pubin -outform DER"
        )
        assert kms.get_public_key(KeyId=key_id)["PublicKey"] == shell(public)
        signature = kms.sign(**ecdsa(key_id))["Signature"]
        for name in [key_id, "alias/release"]:
            assert kms.verify(**ecdsa(name, Signature=signature))["KeyId"].endswith(key_id)
    assert kms.sign(**ecdsa("alias/release"))["KeyId"] == f"{PLACE}key/{second}"
    for key_id, file in [(second, "signature.1"), ("alias/limited", "retired.1")]:
        fails("KMSInvalidSignature", kms.verify, **ecdsa(key_id, Signature=Path(file).read_bytes()))
    assert kms.list_aliases(KeyId=first)["Aliases"] == []
    assert kms.list_aliases(KeyId=second)["Aliases"][0]["AliasName"] == "alias/release"


def names() -> None:
    key_id, ciphertext = metadata("data")["KeyId"], sealed("data")
    elsewhere = "arn:aws-cn:kms:cn-north-1:111122223333:"
    for name, place in [
        (key_id, PLACE),
        (key_id.replace("-", "").upper(), PLACE),
        (f"{elsewhere}key/{key_id}", elsewhere),
        (f"{elsewhere}alias/data", elsewhere),
    ]:
        assert kms.decrypt(CiphertextBlob=ciphertext, KeyId=name)["KeyId"] == f"{place}key/{key_id}"
    reply = connect(region_name="eu-west-3").decrypt(CiphertextBlob=ciphertext)
    assert reply["KeyId"] == f"arn:aws:kms:eu-west-3:000000000000:key/{key_id}"
    for name in ["alias/absent", "data", "0" * 32]:
        fails("NotFound", kms.describe_key, KeyId=name)
    fails("InvalidArn", kms.describe_key, KeyId="arn:aws:s3:::data")
    fails("NotFound", kms.describe_key, KeyId="alias/x25519")
    fails("InvalidKeyUsage", kms.get_public_key, KeyId="alias/x25519")
    fails("KMSInvalidState", kms.encrypt, KeyId="alias/old-rsa", Plaintext=MESSAGE)


def listing() -> None:
    def pages(operation: str, field: str, size: int) -> list[list[dict]]:
        config = {"PageSize": size}
        return [
            page[field] for page in kms.get_paginator(operation).paginate(PaginationConfig=config)
        ]

    aliases = pages("list_aliases", "Aliases", 4)
    assert [[it["AliasName"].removeprefix("alias/") for it in page] for page in aliases] == [
        ["data", "ecdh", "ed25519", "limited"],
        ["p384", "pss-sha384", "reborn", "release"],
        ["rsa", "short-lived"],
    ]
    [keys] = pages("list_keys", "Keys", 1000)
    assert pages("list_keys", "Keys", 1) == [[key] for key in keys]
    targets = {it["TargetKeyId"] for page in aliases for it in page}
    targets.add(json.loads(Path("ids").read_text())["release"])
    assert sorted(key["KeyArn"] for key in keys) == sorted(f"{PLACE}key/{it}" for it in targets)
    fails("InvalidMarker", kms.list_keys, Marker="next")
    fails("Validation", kms.list_keys, Limit=0)


def encryption() -> None:
    ciphertext = sealed("data", EncryptionContext=CONTEXT, GrantTokens=["ignored"])
    backwards = dict(reversed(CONTEXT.items()))
    good = {"CiphertextBlob": ciphertext, "EncryptionContext": backwards}
    assert kms.decrypt(**good)["Plaintext"] == MESSAGE
    for context in [{}, {"table": "orders"}, {"row": "é,5:table,6:orders"}, CONTEXT | {"": ""}]:
        fails("InvalidCiphertext", kms.decrypt, **good | {"EncryptionContext": context})
    flipped = ciphertext[:-1] + bytes([ciphertext[-1] ^ 1])
    for damaged in [flipped, ciphertext[:-1], ciphertext[:40], b"text"]:
        fails("InvalidCiphertext", kms.decrypt, **good | {"CiphertextBlob": damaged})
    fails("IncorrectKey", kms.decrypt, **good, KeyId="alias/short-lived")
    for foreign in [
        shell("echo secret | quorate encrypt --key data"),
        Path("foreign").read_bytes(),
    ]:
        fails("InvalidCiphertext", kms.decrypt, CiphertextBlob=foreign)
    Path("ciphertext").write_bytes(sealed("data", EncryptionContext={"table": "orders"}))

    longest = {"Plaintext": bytes(4096), "EncryptionContext": {"k": "\1" * 8182}}
    reply = kms.encrypt(KeyId="alias/data", **longest)
    context = longest["EncryptionContext"]
    opened = kms.decrypt(CiphertextBlob=reply["CiphertextBlob"], EncryptionContext=context)
    assert opened["Plaintext"] == bytes(4096)
    for excess in [{"Plaintext": bytes(4097)}, {"EncryptionContext": {"k": "v" * 8183}}]:
        fails("Validation", kms.encrypt, KeyId="alias/data", **longest | excess)
    fails("RequestEntityTooLarge", kms.encrypt, 413, KeyId="alias/data", Plaintext=bytes(50_000))

    for size, length in [({"KeySpec": "AES_128"}, 16), ({"NumberOfBytes": 1024}, 1024)]:
        key = kms.generate_data_key(KeyId="alias/data", EncryptionContext=CONTEXT, **size)
        opened = kms.decrypt(CiphertextBlob=key["CiphertextBlob"], EncryptionContext=CONTEXT)
        assert (
            opened["Plaintext"] == key["Plaintext"] != bytes(length)
            and len(key["Plaintext"]) == length
        )
    key = kms.generate_data_key_without_plaintext(KeyId="alias/data", KeySpec="AES_256")
    assert len(kms.decrypt(CiphertextBlob=key["CiphertextBlob"])["Plaintext"]) == 32
    assert key["ResponseMetadata"]["HTTPHeaders"]["content-type"] == "application/x-amz-json-1.1"
    for size in [{}, {"KeySpec": "AES_256", "NumberOfBytes": 32}, {"NumberOfBytes": 1025}]:
        fails("Validation", kms.generate_data_key, KeyId="alias/data", **size)
    fails("InvalidKeyUsage", kms.generate_data_key, KeyId="alias/rsa", KeySpec="AES_256")
    fails("InvalidKeyUsage", kms.encrypt, KeyId="alias/release", Plaintext=MESSAGE)


def rsa_encryption() -> None:
    for algorithm, digest in [("RSAES_OAEP_SHA_1", "sha1"), ("RSAES_OAEP_SHA_256", "sha256")]:
        oaep = f"openssl pkeyutl -inkey rsa.pem -pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:{digest}"
        Path("oaep").write_bytes(sealed("rsa", EncryptionAlgorithm=algorithm))
        assert shell(f"{oaep} -decrypt -in oaep") == MESSAGE
        moved = kms.re_encrypt(
            CiphertextBlob=shell(f"{oaep} -encrypt -in message"),
            SourceKeyId="alias/rsa",
            SourceEncryptionAlgorithm=algorithm,
            DestinationKeyId="alias/data",
            DestinationEncryptionContext=CONTEXT,
        )
        assert (moved["SourceKeyId"], moved["KeyId"]) == (
            metadata("rsa")["Arn"],
            metadata("data")["Arn"],
        )
        opened = kms.decrypt(CiphertextBlob=moved["CiphertextBlob"], EncryptionContext=CONTEXT)
        assert opened["Plaintext"] == MESSAGE
    rsa = {"KeyId": "alias/rsa", "EncryptionAlgorithm": "RSAES_OAEP_SHA_256"}
    for wrong in [sealed("rsa", EncryptionAlgorithm="RSAES_OAEP_SHA_1"), b"\xff" * 256, b"short"]:
        fails("InvalidCiphertext", kms.decrypt, **rsa, CiphertextBlob=wrong)
    fails("Validation", kms.encrypt, **rsa, Plaintext=bytes(191))
    fails("Validation", kms.encrypt, **rsa, Plaintext=MESSAGE, EncryptionContext=CONTEXT)


def signing() -> None:
    for name, spec, count in [
        ("rsa", "RSA_2048", 6),
        ("release", "ECC_NIST_P256", 1),
        ("p384", "ECC_NIST_P384", 1),
        ("ed25519", "ECC_NIST_EDWARDS25519", 1),
    ]:
        key = kms.get_public_key(KeyId=f"alias/{name}")
        algorithms = key["SigningAlgorithms"]
        assert (key["KeySpec"], key["KeyUsage"], len(algorithms)) == (spec, "SIGN_VERIFY", count)
        Path("public").write_bytes(key["PublicKey"])
        for algorithm in algorithms:
            request = {"KeyId": key["KeyId"], "SigningAlgorithm": algorithm}
            check = (
                "openssl pkeyutl -verify -pubin -inkey public -rawin -in message -sigfile signature"
            )
            inputs: list[dict] = [{"Message": MESSAGE}]
            if name != "ed25519":
                check += f" -digest sha{algorithm[-3:]}"
                digest = shell(f"openssl dgst -sha{algorithm[-3:]} -binary message")
                inputs.append({"Message": digest, "MessageType": "DIGEST"})
            if "PSS" in algorithm:
                check += " -pkeyopt rsa_padding_mode:pss -pkeyopt rsa_pss_saltlen:digest"
            for signed, verified in zip(inputs, reversed(inputs)):
                signature = kms.sign(**request, **signed)["Signature"]
                Path("signature").write_bytes(signature)
                shell(check)
                assert kms.verify(**request, **verified, Signature=signature)["SignatureValid"]
            fails("KMSInvalidSignature", kms.verify, **request, Message=b"x", Signature=signature)
            fails("Validation", kms.sign, **request, Message=bytes(20), MessageType="DIGEST")
    pss = ecdsa("alias/rsa", SigningAlgorithm="RSASSA_PSS_SHA_256")
    for other in ["", "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:20"]:
        signature = shell(f"openssl dgst -sha256 -sign rsa.pem {other} message")
        fails("KMSInvalidSignature", kms.verify, **pss, Signature=signature)
    for name in ["p384", "ecdh", "data"]:
        fails("InvalidKeyUsage", kms.sign, **ecdsa(f"alias/{name}"))
    fails("UnsupportedOperation", kms.get_public_key, KeyId="alias/data")


def restricted_keys() -> None:
    key = kms.get_public_key(KeyId="alias/pss-sha384")
    assert key["SigningAlgorithms"] == ["RSASSA_PSS_SHA_384"]
    Path("public").write_bytes(key["PublicKey"])
    assert b"rsaEncryption" in shell("openssl asn1parse -inform DER -in public")
    request = ecdsa("alias/pss-sha384", SigningAlgorithm="RSASSA_PSS_SHA_384")
    Path("signature").write_bytes(kms.sign(**request)["Signature"])
    shell("openssl dgst -sha384 -prverify pss-sha384.pem -signature signature message")
    fails("NotFound", kms.describe_key, KeyId="alias/pss-sha224")


def restricted_grants() -> None:
    def token(audience: str) -> dict:
        claims = {"iss": "https://id.example.com", "aud": audience, "exp": int(time.time()) + 600}
        parts = [json.dumps(part).encode() for part in [{"alg": "ES256", "typ": "JWT"}, claims]]
        message = b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts)
        return ecdsa("alias/tokens", Message=message)

    shell(
        "quorate key create tokens --type p256\n"
        "quorate grant add agent sign --key tokens --only jwt "
        "--issuer https://id.example.com --audiences api --max-life 1h"
    )
    allowed = token("api")
    assert kms.verify(**allowed, Signature=kms.sign(**allowed)["Signature"])["SignatureValid"]
    message = fails("AccessDenied", kms.sign, **token("bank"))["Error"]["Message"]
    assert "forbids this" in message and "--audiences" in message, message
    digest = hashlib.sha256(allowed["Message"]).digest()
    fails("AccessDenied", kms.sign, **allowed | {"Message": digest, "MessageType": "DIGEST"})
    shell("quorate key delete tokens --now --yes")


def agreement() -> None:
    Path("public").write_bytes(kms.get_public_key(KeyId="alias/ecdh")["PublicKey"])
    peer = shell(
        "openssl genpkey -algorithm EC -pkeyopt group:P-256 -out peer.pem\n"
        "openssl pkey -in peer.pem -pubout -outform DER"
    )
    request = {"KeyId": "alias/ecdh", "KeyAgreementAlgorithm": "ECDH", "PublicKey": peer}
    secret = kms.derive_shared_secret(**request)["SharedSecret"]
    assert secret == shell("openssl pkeyutl -derive -inkey peer.pem -peerkey public")
    off_the_curve = peer[:-1] + bytes([peer[-1] ^ 1])
    for wrong in [off_the_curve, kms.get_public_key(KeyId="alias/p384")["PublicKey"]]:
        fails("Validation", kms.derive_shared_secret, **request | {"PublicKey": wrong})
    for name in ["data", "release"]:
        fails("InvalidKeyUsage", kms.derive_shared_secret, **request | {"KeyId": f"alias/{name}"})


def access() -> None:
    narrow, own, other = connect("narrow"), sealed("data"), sealed("short-lived")
    assert narrow.decrypt(CiphertextBlob=own)["Plaintext"] == MESSAGE
    listed = [it["AliasName"] for it in narrow.list_aliases()["Aliases"]]
    assert listed == ["alias/data", "alias/release"] and len(narrow.list_keys()["Keys"]) == 3
    # The last is a new key, with the name of one that these credentials were for.
    for name in ["alias/rsa", metadata("rsa")["Arn"], "alias/absent", "0" * 32, "alias/reborn"]:
        fails("AccessDenied", narrow.describe_key, KeyId=name)
    fails("AccessDenied", narrow.decrypt, CiphertextBlob=other)
    fails("IncorrectKey", narrow.decrypt, CiphertextBlob=other, KeyId="alias/data")
    fails("AccessDenied", narrow.re_encrypt, CiphertextBlob=other, DestinationKeyId="alias/data")
    fails(
        "AccessDenied", narrow.re_encrypt, CiphertextBlob=own, DestinationKeyId="alias/short-lived"
    )
    shell("quorate token revoke $(quorate token list | awk '/narrow/ { print $1 }')")
    fails("UnrecognizedClient", narrow.list_keys)
    fails("ExpiredToken", connect("expired").list_keys)
    fails("InvalidSignature", connect(aws_secret_access_key="0" * 40).list_keys)

    for dry_run in [False, True]:
        reply = fails("AccessDenied", kms.sign, **ecdsa("alias/ungranted", DryRun=dry_run))
        assert "no grant to sign" in reply["Error"]["Message"]
    fails("DryRunOperation", kms.decrypt, CiphertextBlob=own, DryRun=True)
    fails("DryRunOperation", kms.sign, **ecdsa("alias/limited", DryRun=True))
    kms.sign(**ecdsa("alias/limited"))
    reply = fails("Throttling", connect(attempts=2).sign, **ecdsa("alias/limited"))
    assert reply["ResponseMetadata"]["RetryAttempts"] == 1
    reply = fails("UnsupportedOperation", connect(attempts=2).create_key)
    assert reply["ResponseMetadata"]["RetryAttempts"] == 0
    recipient = {"AttestationDocument": b"an enclave"}
    fails("UnsupportedOperation", kms.decrypt, CiphertextBlob=own, Recipient=recipient)


def one_node_dead() -> None:
    for part in [rotation, names, listing, encryption, rsa_encryption]:
        part()
    for part in [signing, restricted_keys, agreement, access]:
        part()


def two_nodes_dead() -> None:
    request = {"KeyId": "alias/data", "Plaintext": MESSAGE}
    reply = fails("KeyUnavailable", connect(attempts=2).encrypt, 500, **request)
    assert reply["ResponseMetadata"]["RetryAttempts"] == 1
    assert metadata("data")["KeySpec"] == "SYMMETRIC_DEFAULT"


kms = connect()
Path("message").write_bytes(MESSAGE)
globals()[sys.argv[1]]()
