package tmc.client;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.function.BiPredicate;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Unanswered calls: waiting for a frame, in flight, or resting before another try. It belongs to the link's thread. */
final class Backlog<C extends Call<?>> {
    static final int FRAME_CALLS = 512;
    private static final int FRAME_BYTES = 1 << 20;
    /** A frame's key, length and number. */
    private static final int FRAME_HEADER_BYTES = 22;
    /** While one frame is being synced, the next ones travel and are decoded. */
    private static final int FRAMES_IN_FLIGHT = 32;
    /** Past this many only full frames leave, since a frame costs far more than a call in it. */
    private static final int SMALL_FRAMES_IN_FLIGHT = 8;

    /** The calls of one frame. One that runs out of time keeps its place. */
    record Flight<C>(long number, List<C> calls) {
    }

    private final Deque<C> waiting = new ArrayDeque<>();
    private final Deque<Flight<C>> flights = new ArrayDeque<>();
    private final List<C> resting = new ArrayList<>();
    private List<C> ended = new ArrayList<>();
    private int unended;
    private long lastNumber;
    private long maxFrameBytes = Long.MAX_VALUE;
    private int maxFrameCalls = FRAME_CALLS;
    /** No call is out of time before this. */
    private long sweepAt = System.nanoTime();
    /** The latest failure, to explain a missed deadline. */
    private TmcException trouble;

    boolean isEmpty() {
        return unended == 0;
    }

    boolean isAllSent() {
        return waiting.isEmpty() && resting.isEmpty();
    }

    /** Zero if nothing is in flight. */
    long oldestFlight() {
        return flights.isEmpty() ? 0 : flights.peek().number();
    }

    void add(C call) {
        unended++;
        sweepBy(call.deadline);
        waiting.add(call);
    }

    void limit(long frameBytes, int frameCalls) {
        maxFrameBytes = frameBytes;
        maxFrameCalls = Math.min(FRAME_CALLS, frameCalls);
    }

    /** How many more calls it takes for a frame to leave. */
    int callsWanted() {
        if (flights.size() >= FRAMES_IN_FLIGHT) {
            return Integer.MAX_VALUE;
        }
        return (flights.size() < SMALL_FRAMES_IN_FLIGHT ? 1 : maxFrameCalls) - waiting.size();
    }

    /** As many of the waiting calls as fit in a frame and go with its first, or null if no frame can leave. */
    Flight<C> nextFlight(BiPredicate<C, C> goTogether) {
        while (callsWanted() <= 0 && waiting.peek().bytes() > maxFrameBytes - FRAME_HEADER_BYTES) {
            // Sending it would end the session for everyone.
            String detail = "the call is past the server's limit of " + maxFrameBytes + " bytes";
            end(waiting.poll(), new TmcException("too_large", detail));
        }
        if (callsWanted() > 0) {
            return null;
        }
        List<C> calls = new ArrayList<>(Math.min(waiting.size(), maxFrameCalls));
        C first = waiting.poll();
        calls.add(first);
        long room = Math.min(FRAME_BYTES, maxFrameBytes - FRAME_HEADER_BYTES) - first.bytes();
        while (calls.size() < maxFrameCalls && !waiting.isEmpty() && waiting.peek().bytes() <= room
                && goTogether.test(first, waiting.peek())) {
            room -= waiting.peek().bytes();
            calls.add(waiting.poll());
        }
        flights.add(new Flight<>(++lastNumber, calls));
        return flights.peekLast();
    }

    /** Gives up the calls that a reply is for. Each then needs {@link #take}. */
    List<C> land(long number, Predicate<List<C>> matches) {
        if (flights.isEmpty() || flights.peek().number() != number || !matches.test(flights.peek().calls())) {
            throw TmcException.badReply("the server's results do not match the calls sent");
        }
        if (resting.isEmpty()) {
            trouble = null;
        }
        return flights.poll().calls();
    }

    /** Ends the call or, if its error may pass, keeps it for another try. Null is a success. */
    void take(C call, TmcException error) {
        if (error == null || !error.isPassing()) {
            end(call, error);
        } else if (!call.hasEnded()) {
            call.mayHaveHappened |= error.outcome() == TmcException.Outcome.UNKNOWN;
            call.restsUntil = System.nanoTime() + Link.backoffNanos(call.refusals++);
            resting.add(call);
            trouble = error;
        }
    }

    /** What was in flight goes first on the next connection. */
    void disconnected(TmcException why) {
        while (!flights.isEmpty()) {
            List<C> calls = flights.pollLast().calls();
            calls.forEach(call -> call.mayHaveHappened = true);
            putFirst(calls);
        }
        putFirst(resting);
        resting.clear();
        trouble = why;
    }

    /** Why a call rests, if that is because its node cannot serve the stream. */
    Optional<TmcException> unavailability() {
        return Optional.ofNullable(trouble).filter(why -> !resting.isEmpty() && why.code().equals("unavailable"));
    }

    /** Ends the calls that are out of time, and brings back those that have rested. */
    void sweep(long now) {
        if (sweepAt - now <= 0 && !isEmpty()) {
            failWhere(call -> call.deadline - now <= 0, () -> TmcException.deadline(trouble));
            sweepAt = now + TimeUnit.DAYS.toNanos(1);
            unended().forEach(call -> sweepBy(call.deadline));
        }
        if (!resting.isEmpty()) {
            putFirst(resting.stream().filter(call -> call.restsUntil - now <= 0).toList());
            resting.removeIf(call -> call.restsUntil - now <= 0);
        }
    }

    void failWhere(Predicate<C> isChosen, Supplier<TmcException> why) {
        inFlight().filter(isChosen).forEach(call -> call.mayHaveHappened = true);
        unended().filter(isChosen).forEach(call -> end(call, why.get()));
        waiting.removeIf(Call::hasEnded);
        resting.removeIf(Call::hasEnded);
    }

    /** The calls that have ended since this was last asked. */
    List<C> takeEnded() {
        if (ended.isEmpty()) {
            return List.of();
        }
        List<C> taken = ended;
        ended = new ArrayList<>(taken.size());
        return taken;
    }

    private Stream<C> inFlight() {
        return flights.stream().flatMap(flight -> flight.calls().stream());
    }

    private Stream<C> unended() {
        return Stream.concat(inFlight(), Stream.concat(waiting.stream(), resting.stream()))
                .filter(call -> !call.hasEnded());
    }

    private void putFirst(List<C> calls) {
        for (int at = calls.size() - 1; at >= 0; at--) {
            if (!calls.get(at).hasEnded()) {
                waiting.addFirst(calls.get(at));
            }
        }
    }

    private void end(C call, TmcException error) {
        if (!call.hasEnded()) {
            call.end(error);
            unended--;
            ended.add(call);
        }
    }

    private void sweepBy(long time) {
        if (time - sweepAt < 0) {
            sweepAt = time;
        }
    }
}
