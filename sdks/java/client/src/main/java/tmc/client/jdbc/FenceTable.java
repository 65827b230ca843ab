package tmc.client.jdbc;

import java.sql.SQLException;
import java.sql.Savepoint;
import java.time.Duration;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import tmc.client.Verdict;

/** One stream's rows of tmc_fence. */
final class FenceTable {
    private static final String INSERT = "INSERT INTO tmc_fence (app, stream, id, outcome) VALUES (?, ?, ?, ?)";
    private static final String OF_STREAM = " FROM tmc_fence WHERE app = ? AND stream = ?";
    private static final int IDS_AT_ONCE = 500;

    private final Sql sql;
    private final List<String> stream;

    FenceTable(Sql sql, String app, String stream) {
        this.sql = sql;
        this.stream = List.of(app, stream);
    }

    /** The business transaction's half. False if a check-back came first. */
    boolean claim(String id) throws SQLException {
        try {
            sql.update(INSERT, stream, id, "commit");
            return true;
        } catch (SQLException error) {
            if (sql.isDuplicate(error)) {
                return false;
            }
            throw error;
        }
    }

    /** What the connection sees. An id with no row is left out. */
    Map<String, Verdict> read(List<String> ids) throws SQLException {
        Map<String, Verdict> verdicts = new HashMap<>();
        for (int from = 0; from < ids.size(); from += IDS_AT_ONCE) {
            List<String> part = ids.subList(from, Math.min(from + IDS_AT_ONCE, ids.size()));
            sql.queryIds("outcome" + OF_STREAM + " AND id IN (" + Sql.marks(part) + ")", stream, part)
                    .forEach((id, outcome) -> verdicts.put(id, verdictOf(outcome)));
        }
        return verdicts;
    }

    /**
     * The check-back's half, on a connection that is between transactions. An id whose transaction is still open is
     * left out, and holds up no other.
     */
    Map<String, Verdict> check(List<String> ids) throws SQLException {
        // In one order, so that two checks cannot deadlock.
        List<String> sorted = ids.stream().sorted().toList();
        if (sql.isMysql) {
            markOnMysql(sorted);
        } else {
            markOnPostgres(sorted);
        }
        // Only committed rows count, so they are read in a transaction of their own.
        begin("READ COMMITTED");
        return read(ids);
    }

    private void markOnPostgres(List<String> ids) throws SQLException {
        begin("READ COMMITTED");
        // A marker that a crash could lose would let its business transaction in after all.
        sql.execute("SELECT set_config('lock_timeout', '5ms', true), CASE current_setting('synchronous_commit')"
                + " WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END");
        for (String id : ids) {
            Savepoint before = sql.connection.setSavepoint();
            try {
                sql.update(INSERT + " ON CONFLICT DO NOTHING", stream, id, "rollback");
            } catch (SQLException error) {
                if (!sql.isLocked(error)) {
                    throw error;
                }
                sql.connection.rollback(before);
            }
            sql.connection.releaseSavepoint(before);
        }
        sql.connection.commit();
    }

    private void markOnMysql(List<String> ids) throws SQLException {
        var setting = sql.query("SELECT @@read_only + 0, @@innodb_lock_wait_timeout").entrySet().iterator().next();
        if (!setting.getKey().equals("0")) {
            // A privileged user could write to a replica all the same.
            throw new SQLException("the fence must run on the primary, and this server is read-only");
        }
        // The shortest lock wait is a second, so a dirty read picks the ids to insert. It decides nothing.
        begin("READ UNCOMMITTED");
        Set<String> seen = read(ids).keySet();
        sql.execute("SET SESSION innodb_lock_wait_timeout = 1");
        try {
            for (String id : ids) {
                if (!seen.contains(id)) {
                    insertMarkerOnMysql(id);
                }
            }
            sql.connection.commit();
        } finally {
            // The connection goes back to the application's pool.
            sql.execute("SET SESSION innodb_lock_wait_timeout = " + Long.parseLong(setting.getValue()));
        }
    }

    private void insertMarkerOnMysql(String id) throws SQLException {
        try {
            sql.update(INSERT, stream, id, "rollback");
        } catch (SQLException error) {
            if (!sql.isDuplicate(error) && !sql.isLocked(error)) {
                throw error;
            }
        }
    }

    /** A page of the rows that may be due for deletion, by id. */
    Map<String, Verdict> oldRows(String afterId, Duration commitAge, Duration rollbackAge, int limit)
            throws SQLException {
        Map<String, Verdict> rows = new LinkedHashMap<>();
        sql.queryIds("outcome" + OF_STREAM + " AND id > ? AND " + sql.olderThan(commitAge)
                + " AND (outcome = 'commit' OR " + sql.olderThan(rollbackAge) + ") ORDER BY id LIMIT " + limit,
                stream, afterId).forEach((id, outcome) -> rows.put(id, verdictOf(outcome)));
        return rows;
    }

    int delete(List<String> ids, Duration leastAge) throws SQLException {
        if (ids.isEmpty()) {
            return 0;
        }
        return sql.update("DELETE" + OF_STREAM + " AND " + sql.olderThan(leastAge) + " AND id IN (" + Sql.marks(ids)
                + ")", stream, ids);
    }

    private void begin(String isolation) throws SQLException {
        sql.execute("SET TRANSACTION ISOLATION LEVEL " + isolation);
    }

    private static Verdict verdictOf(String outcome) {
        return switch (outcome) {
            case "commit" -> Verdict.COMMIT;
            case "rollback" -> Verdict.ROLLBACK;
            default -> Verdict.UNKNOWN;
        };
    }
}
