/* An https:// endpoint with a certificate of its own. All that it does is to redirect to the plain server. */
#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include "client.h"

typedef struct {
    SSL_CTX *context;
    int socket;
    int connections;
} Endpoint;

static SSL_CTX *new_context(const char *certificate_path)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const guchar *)"127.0.0.1", -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    g_assert_cmpint(X509_sign(certificate, key, EVP_sha256()), >, 0);
    BIO *file = BIO_new_file(certificate_path, "w");
    g_assert_true(PEM_write_bio_X509(file, certificate));
    BIO_free(file);

    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    g_assert_true(SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key));
    X509_free(certificate);
    EVP_PKEY_free(key);
    return context;
}

static gpointer serve(gpointer data)
{
    Endpoint *endpoint = data;
    g_autofree char *reply =
        g_strdup_printf("HTTP/1.1 302 Found\r\nLocation: %s/\r\nContent-Length: 0\r\n\r\n", server_url());
    for (int client; (client = accept(endpoint->socket, NULL, NULL)) >= 0; close(client)) {
        char request[4096];
        SSL *session = SSL_new(endpoint->context);
        endpoint->connections++;
        if (SSL_set_fd(session, client) && SSL_accept(session) == 1 && SSL_read(session, request, sizeof request) > 0)
            SSL_write(session, reply, (int)strlen(reply));
        SSL_free(session);
    }
    return NULL;
}

static void test_certificates_and_downgrade(void)
{
    Endpoint endpoint = {new_context(in_home("own.pem")), .socket = socket(AF_INET, SOCK_STREAM, 0)};
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    g_assert_no_errno(bind(endpoint.socket, (struct sockaddr *)&address, size));
    g_assert_no_errno(getsockname(endpoint.socket, (struct sockaddr *)&address, &size));
    g_assert_no_errno(listen(endpoint.socket, 1));
    g_autofree char *url = g_strdup_printf("https://127.0.0.1:%d", ntohs(address.sin_port));
    g_setenv("HF_ENDPOINT", url, TRUE);
    static const char *const variables[] = {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"};
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        g_unsetenv(variables[i]);
    GThread *thread = g_thread_new("tls", serve, &endpoint);

    fetch_fails(REPO, NVFP4_ERROR_NOT_FOUND, "*connection to https://127.0.0.1:* failed*SSL_CERT_FILE*");
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++) {
        g_setenv(variables[i], in_home("own.pem"), TRUE);
        fetch_fails(REPO, NVFP4_ERROR_NOT_FOUND, "*address that is not https://*");
        g_setenv(variables[i], in_home("absent.pem"), TRUE);
    }
    g_assert_cmpuint(server_count("*"), ==, 0);

    shutdown(endpoint.socket, SHUT_RDWR);
    g_thread_join(thread);
    g_assert_cmpint(endpoint.connections, ==, 1 + G_N_ELEMENTS(variables));
    close(endpoint.socket);
    SSL_CTX_free(endpoint.context);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    server_start();
    add_test("/tls/certificates-and-downgrade", test_certificates_and_downgrade);
    return g_test_run();
}
