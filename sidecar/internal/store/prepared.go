package store

import (
	"context"
	"database/sql"
	"sync"
)

// prepared is a database that parses each query once, since that costs more than running it.
// Queries must come from a fixed set.
type prepared struct {
	*sql.DB
	statements sync.Map
}

func (p *prepared) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	if known, ok := p.statements.Load(query); ok {
		return known.(*sql.Stmt), nil
	}
	// It is closed with the database, as is one that a racing caller stores over.
	statement, err := p.PrepareContext(ctx, query)
	if err == nil {
		p.statements.Store(query, statement)
	}
	return statement, err
}

func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	statement, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(ctx, args...)
}

// preparedTx is a transaction on a [prepared] database.
type preparedTx struct {
	tx *sql.Tx
	db *prepared
}

func (t preparedTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	statement, err := t.db.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return t.tx.StmtContext(ctx, statement).QueryContext(ctx, args...)
}

func (t preparedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	statement, err := t.db.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return t.tx.StmtContext(ctx, statement).ExecContext(ctx, args...)
}
