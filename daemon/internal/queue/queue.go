// Package queue hands jobs to workers over NATS JetStream, on a server inside
// this process or on a site's own. It knows nothing of what a job holds.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Lane is a line of jobs. Workers take from each lane separately, so that none holds up another.
type Lane string

// The lanes.
const (
	Scanner Lane = "scanner" // someone is waiting at the console
	Backlog Lane = "backlog"
	Network Lane = "network" // long work on BOLD runs
)

// Lanes returns all the lanes.
func Lanes() []Lane { return []Lane{Scanner, Backlog, Network} }

// requestTimeout bounds each exchange with the server.
const requestTimeout = 3 * time.Second

var errDisconnected = errors.New("not connected to the queue's server")

// Access says how to reach a server.
type Access struct {
	URL string `toml:"url"` // several are separated by commas
	// Name starts the names of the stream and subjects, so that several daemons can share a server.
	Name            string `toml:"name"`
	Replicas        int    `toml:"replicas"`
	TokenFile       string `toml:"token_file"`
	CredentialsFile string `toml:"credentials_file"`
	CAFile          string `toml:"ca_file"`
	CertFile        string `toml:"cert_file"`
	KeyFile         string `toml:"key_file"`
}

// Queue is a connection to a server. It reconnects for as long as it is open.
type Queue struct {
	conn     *nats.Conn
	js       jetstream.JetStream
	name     string
	replicas int
	lease    time.Duration

	mu        sync.Mutex
	consumers map[Lane]jetstream.Consumer // nil until the stream is known to exist
}

// Dial connects to a server over the network. If this connection is the first
// to need the stream, a job whose worker is silent for the lease goes to another.
func Dial(access Access, lease time.Duration) (*Queue, error) {
	var options []nats.Option
	if access.TokenFile != "" {
		token, err := readToken(access.TokenFile)
		if err != nil {
			return nil, err
		}
		options = append(options, nats.Token(token))
	}
	if access.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(access.CredentialsFile))
	}
	if access.CAFile != "" {
		options = append(options, nats.RootCAs(access.CAFile))
	}
	if access.CertFile != "" {
		options = append(options, nats.ClientCert(access.CertFile, access.KeyFile))
	}
	return connect(access, lease, options...)
}

func connect(access Access, lease time.Duration, options ...nats.Option) (*Queue, error) {
	conn, err := nats.Connect(access.URL, append(options,
		nats.Name("atlasd"), nats.NoEcho(), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250*time.Millisecond),
		// The default handler prints to stderr, between the lines of the log.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	)...)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("the queue refused the credentials: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the queue: %w", err)
	}
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Queue{conn: conn, js: js, name: cmp.Or(access.Name, "atlasd"), replicas: access.Replicas, lease: lease}, nil
}

func readToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	token := strings.TrimSpace(string(text))
	if err == nil && token == "" {
		err = fmt.Errorf("the token file %s is empty", path)
	}
	return token, err
}

// Close sends what is still buffered and disconnects.
func (q *Queue) Close() {
	if q.conn.IsConnected() {
		q.conn.FlushTimeout(requestTimeout)
	}
	q.conn.Close()
}

// Connected reports whether the server can be reached just now.
func (q *Queue) Connected() bool { return q.conn.IsConnected() }

func (q *Queue) subject(lane Lane, id string) string {
	return q.name + ".jobs." + string(lane) + "." + id
}

// use calls f with a lane's consumer. After a failure the stream is declared
// anew, because the server may have come back without it.
func (q *Queue) use(ctx context.Context, lane Lane, f func(context.Context, jetstream.Consumer) error) error {
	if !q.conn.IsConnected() {
		return errDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := q.declare(ctx, lane)
	if err == nil {
		err = f(ctx, consumer)
	}
	if err != nil {
		q.mu.Lock()
		q.consumers = nil
		q.mu.Unlock()
	}
	return err
}

func (q *Queue) declare(ctx context.Context, lane Lane) (jetstream.Consumer, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.consumers != nil {
		return q.consumers[lane], nil
	}
	// A subject for each job, with room for one message, keeps a job from being queued twice.
	stream, err := q.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: q.name, Subjects: []string{q.subject("*", "*")}, Replicas: q.replicas,
		Retention: jetstream.WorkQueuePolicy, MaxMsgsPerSubject: 1,
		Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
	})
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // with other replicas, say
		stream, err = q.js.Stream(ctx, q.name)
	}
	if err != nil {
		return nil, err
	}
	consumers := map[Lane]jetstream.Consumer{}
	for _, lane := range Lanes() {
		consumer, err := stream.Consumer(ctx, string(lane))
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			consumer, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: string(lane), FilterSubject: q.subject(lane, "*"),
				AckWait: q.lease, MaxAckPending: -1, MaxWaiting: 4096,
			})
		}
		if err != nil {
			return nil, err
		}
		consumers[lane] = consumer
	}
	q.consumers = consumers
	return consumers[lane], nil
}

// Push adds a job to a lane unless one with that id is in it. The job is on
// the server's disk when Push returns. The id must be letters and digits.
func (q *Queue) Push(ctx context.Context, lane Lane, id string, job []byte) error {
	return q.use(ctx, lane, func(ctx context.Context, _ jetstream.Consumer) error {
		_, err := q.js.Publish(ctx, q.subject(lane, id), job, jetstream.WithRetryAttempts(0))
		// The server has no code of its own for this refusal.
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && strings.Contains(refusal.Description, "messages per subject") {
			return nil
		}
		return err
	})
}

// Depth returns the number of a lane's jobs that wait or are being worked on.
func (q *Queue) Depth(ctx context.Context, lane Lane) (depth int, err error) {
	err = q.use(ctx, lane, func(ctx context.Context, _ jetstream.Consumer) error {
		// The shared consumer's Info would write to it.
		consumer, err := q.js.Consumer(ctx, q.name, string(lane))
		if err == nil {
			depth = int(consumer.CachedInfo().NumPending) + consumer.CachedInfo().NumAckPending
		}
		return err
	})
	return depth, err
}

// Announce tells the other connections some news. It is lost to those that are not connected.
func (q *Queue) Announce(news []byte) { q.conn.Publish(q.name+".news", news) }

// Hear calls f with what the other connections announce, one at a time.
func (q *Queue) Hear(f func(news []byte)) error {
	if _, err := q.conn.Subscribe(q.name+".news", func(m *nats.Msg) { f(m.Data) }); err != nil {
		return err
	}
	return q.conn.FlushTimeout(requestTimeout)
}
