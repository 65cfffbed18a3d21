/* Starts Ed25519ctx with an ordinary key, restarts without a key, and prints the signature. */

#include <assert.h>

#include <openssl/pem.h>

int main(void) {
    EVP_PKEY *key = PEM_read_PrivateKey(fopen("whole.pem", "r"), NULL, NULL, NULL);
    OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string("instance", "Ed25519ctx", 10),
        OSSL_PARAM_octet_string("context-string", "ours", 4),
        OSSL_PARAM_END,
    };
    unsigned char signature[64], message[] = "message";
    size_t len = sizeof signature;
    EVP_MD_CTX *signer = EVP_MD_CTX_new(), *verifier = EVP_MD_CTX_new();

    assert(EVP_DigestSignInit_ex(signer, NULL, NULL, NULL, NULL, key, params) == 1);
    assert(EVP_DigestSignInit(signer, NULL, NULL, NULL, NULL) == 1);
    assert(EVP_DigestSign(signer, signature, &len, message, sizeof message) == 1);

    assert(EVP_DigestVerifyInit_ex(verifier, NULL, NULL, NULL, NULL, key, params) == 1);
    assert(EVP_DigestVerifyInit(verifier, NULL, NULL, NULL, NULL) == 1);
    assert(EVP_DigestVerify(verifier, signature, len, message, sizeof message) == 1);
    return fwrite(signature, 1, len, stdout) != len;
}
