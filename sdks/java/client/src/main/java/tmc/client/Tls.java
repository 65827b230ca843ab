package tmc.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.netty.shaded.io.grpc.netty.GrpcSslContexts;
import io.grpc.netty.shaded.io.netty.handler.ssl.SslContext;
import io.grpc.netty.shaded.io.netty.handler.ssl.SslContextBuilder;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** PEM files, any of which may be null. They are read for each connection, so a renewal needs no restart. */
record Tls(Path caFile, Path certFile, Path keyFile) {
    static final Tls USUAL = new Tls(null, null, null);

    /** Throws IllegalArgumentException with the cause. */
    SslContext context() {
        SslContextBuilder builder = GrpcSslContexts.forClient();
        try {
            if (caFile != null) {
                builder.trustManager(read(caFile, "CERTIFICATE", "holds no certificate in PEM"));
            }
            if (certFile != null) {
                builder.keyManager(read(certFile, "CERTIFICATE", "holds no certificate in PEM"), read(keyFile,
                        "PRIVATE KEY", "holds no unencrypted PKCS#8 key; `openssl pkey -in KEY` converts one"));
            }
            return builder.build();
        } catch (IOException error) {
            throw new IllegalArgumentException("TLS cannot be set up: " + error, error);
        }
    }

    private static InputStream read(Path file, String kind, String fault) throws IOException {
        byte[] bytes = Files.readAllBytes(file);
        if (!new String(bytes, UTF_8).contains("-----BEGIN " + kind + "-----")) {
            throw new IllegalArgumentException(file + " " + fault);
        }
        return new ByteArrayInputStream(bytes);
    }
}
