package tmc.client;

import io.grpc.Drainable;
import io.grpc.KnownLength;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.time.Duration;

/** Requests travel as bytes, so that a call is encoded once however often it is repeated. */
final class Wire {
    static final MethodDescriptor.Marshaller<byte[]> BYTES = new MethodDescriptor.Marshaller<>() {
        @Override
        public InputStream stream(byte[] frame) {
            return new Frame(frame);
        }

        @Override
        public byte[] parse(InputStream stream) {
            try {
                return stream.readAllBytes();
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    };

    private Wire() {
    }

    static <R> MethodDescriptor<byte[], R> encoded(MethodDescriptor<?, R> method) {
        return method.toBuilder(BYTES, method.getResponseMarshaller()).build();
    }

    static Metadata.Key<String> header(String name) {
        return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
    }

    static String text(Duration duration) {
        if (duration.isNegative()) {
            throw new IllegalArgumentException("a duration cannot be negative");
        }
        // Rounded up, so that nothing happens early.
        return duration.plusNanos(999_999).toMillis() + "ms";
    }

    /** Spares the transport a copy. */
    private static final class Frame extends ByteArrayInputStream implements Drainable, KnownLength {
        Frame(byte[] bytes) {
            super(bytes);
        }

        @Override
        public int drainTo(OutputStream target) throws IOException {
            return (int) transferTo(target);
        }
    }
}
