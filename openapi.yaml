openapi: 3.1.0
info:
  title: cassdav
  version: 0.2.0
  description: |
    A file server. Files live at the root of the URL space, where REST and WebDAV share each URL.
    Only `/-/` is reserved. If `Accept` names `text/html`, a listing or the failure of a GET or POST is a page.

    `{path}` stands for any number of names, none included. Percent-encode each name, but **not** the
    slashes between them: `%2F` is an error. Generated clients often need to be told so.

    OpenAPI 3.1 has no place for MKCOL, MOVE, COPY and WebDAV's verbs, so they stand under
    `x-oai-additionalOperations`. A write refuses a query option that it does not know; a read ignores it.

    The S3 and WebHDFS ports speak Amazon's and Hadoop's own APIs, which are not described here. `docs/reference/s3.md` and
    `docs/reference/webhdfs.md` list their operations.
servers:
  - url: /
    description: If the server has a `--base-path`, every path follows that.
security:
  - basic: []
  - bearer: []
  - session: []
  # Without credentials, a caller has the grants of `[anonymous]`.
  - {}
tags:
  - {name: files, description: Files and folders.}
  - {name: backups, description: What `cassdav backup` asks. It takes `admin` on `/`.}
  - {name: uploads, description: "Resumable uploads, as in tus 1.0."}
  - {name: shares, description: "Links that need no account, and shares with colleagues."}
  - {name: accounts, description: "Users and groups, which take `admin` on `/`, and the caller's own account."}
  - {name: events, description: "Who did what, and the webhooks that tell other systems."}
  - {name: prefixes, description: "The routes of `/{path}` again, below a prefix."}
  - {name: pages, description: What only the pages use.}
  - {name: server, description: The server itself.}
  - {name: webdav, description: "WebDAV's own verbs, as in RFC 4918."}

paths:
  /{path}:
    parameters:
      - $ref: "#/components/parameters/Path"
    get:
      operationId: read
      tags: [files]
      summary: Download a file, list a folder, or ask for one view of either
      description: At most one of `stat`, `summary`, `rules`, `versions`, `deleted`, `zip` and `find` can be on, but `find` also searches `deleted`. An option that does not apply to the view is 400.
      parameters: &readParameters
        - {name: stat, in: query, schema: &switch {$ref: "#/components/schemas/Switch"}, description: The entry itself.}
        - {name: summary, in: query, schema: *switch, description: "Exact totals for everything below a folder, from a walk of its folders."}
        - {name: rules, in: query, schema: *switch, description: "The rules in force here, as `RulesInForce`."}
        - {name: versions, in: query, schema: *switch, description: "The file's earlier versions, also under its earlier names, newest first."}
        - {name: predecessors, in: query, schema: *switch, description: "With `versions`, also those of unrelated files that had the name."}
        - {name: deleted, in: query, schema: *switch, description: "The last version of each deleted child. With `recursive`, all that was deleted or replaced below."}
        - {name: zip, in: query, schema: *switch, description: "Everything below a folder, as a streamed zip. A last member, `About this zip.txt`, lists any entries that were left out or renamed."}
        - {name: name, in: query, schema: {type: array, items: {type: string}}, description: "With `zip`, only these children."}
        - name: find
          in: query
          description: Lists the entries below a folder whose names hold this text. A page can be empty and not be the last.
          schema: {type: string, minLength: 1, maxLength: 1024}
        - {name: version, in: query, schema: {type: string}, description: "Reads that version, or what lies in that deleted folder. Goes with `stat`, `recursive` and `zip`."}
        - &at {name: at, in: query, schema: {type: string, format: date-time}, description: "Takes the path as it was at this time. Goes with `stat`, `recursive` and `zip`."}
        - {name: recursive, in: query, schema: *switch, description: Lists each folder followed by everything below it.}
        - name: limit
          in: query
          description: The most entries on a page of a listing. A page before the last may be shorter.
          schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}
        - {name: after, in: query, schema: {type: string}, description: The `next` of the previous page.}
        - name: thumbnail
          in: query
          description: A picture of an image, of up to 480 pixels each way. With the file's unquoted ETag as the value, it can be cached.
          schema: {type: string}
        - {name: preview, in: query, schema: *switch, description: "A file's page. A folder redirects to its own."}
        - {name: space, in: query, schema: *switch, description: "A page that shows where a folder's space goes."}
        - {name: timeline, in: query, schema: *switch, description: "A page that shows when things changed below a folder."}
        - {name: activity, in: query, schema: *switch, description: "A page that shows who changed what below a folder."}
        - {name: charset, in: query, schema: {type: string}, example: windows-1252, description: The encoding in which `preview` reads a text.}
        - {name: source, in: query, schema: *switch, description: "With `preview`, Markdown is left unformatted."}
        - {name: sort, in: query, schema: {enum: [name, -name, size, -size, modified, -modified]}, description: For a folder's page.}
        - {name: view, in: query, schema: {enum: [list, grid]}, description: For a folder's page.}
        - {name: hidden, in: query, schema: *switch, description: A folder's page also shows hidden entries.}
        - name: page
          in: query
          description: Which of a folder's pages, from 1. `all` gives an empty row for each entry, for the page's script.
          schema: {type: string, pattern: "^([1-9][0-9]{0,8}|all)$"}
        - {name: show, in: query, schema: {type: string}, description: "A folder's page is the one that holds this name. A folder's name ends in a slash."}
        - {name: added, in: query, schema: {type: integer}, description: A folder's page says that so many files were uploaded.}
        - {name: Range, in: header, schema: {type: string}, example: bytes=0-99, description: Up to 64 ranges.}
        - {name: If-Range, in: header, schema: {type: string}, description: An ETag or a date.}
        - {name: If-Modified-Since, in: header, schema: {type: string}, description: An HTTP date.}
        - &ifMatch {$ref: "#/components/parameters/IfMatch"}
        - &ifNoneMatch {$ref: "#/components/parameters/IfNoneMatch"}
        - &ifUnmodifiedSince {$ref: "#/components/parameters/IfUnmodifiedSince"}
        - &if {$ref: "#/components/parameters/If"}
      responses: &readResponses
        "200": {$ref: "#/components/responses/Content"}
        "206": {$ref: "#/components/responses/PartialContent"}
        "303": &seeOther {$ref: "#/components/responses/SeeOther"}
        "304": {description: "The file, or all that is below the folder, has not changed."}
        "400": &badRequest {$ref: "#/components/responses/BadRequest"}
        "401": &unauthorized {$ref: "#/components/responses/Unauthorized"}
        "403": &forbidden {$ref: "#/components/responses/Forbidden"}
        "404": &notFound {$ref: "#/components/responses/NotFound"}
        "409": &conflict {$ref: "#/components/responses/Conflict"}
        "410": &gone {$ref: "#/components/responses/Gone"}
        "412": &preconditionFailed {$ref: "#/components/responses/PreconditionFailed"}
        "413": &tooLarge {$ref: "#/components/responses/TooLarge"}
        "416": {$ref: "#/components/responses/RangeNotSatisfiable"}
        "422": {description: The file has no thumbnail., content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}}
        "429": &tooManyRequests {$ref: "#/components/responses/TooManyRequests"}
        "5XX": &serverError {$ref: "#/components/responses/ServerError"}
    head:
      operationId: readHeaders
      tags: [files]
      summary: Like GET, with no body
      parameters: *readParameters
      responses: *readResponses
    put:
      operationId: upload
      tags: [files]
      summary: Make or replace a file
      description: Nothing changes unless the whole body arrives and passes its checks.
      parameters: &uploadParameters
        - &parents {name: parents, in: query, schema: *switch, description: Makes missing folders on the way.}
        - {name: Content-Type, in: query, schema: {type: string}, description: "The file's type, if no header gives one."}
        - *ifMatch
        - *ifNoneMatch
        - *ifUnmodifiedSince
        - *if
        - &digest {$ref: "#/components/parameters/ContentDigest"}
        - &mtime {$ref: "#/components/parameters/Mtime"}
      requestBody: &bytes {$ref: "#/components/requestBodies/Bytes"}
      responses: &uploadResponses
        "201": {$ref: "#/components/responses/Created"}
        "204": {$ref: "#/components/responses/Changed"}
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "404": *notFound
        "405": &notAllowed {$ref: "#/components/responses/NotAllowed"}
        "408": &timeout {$ref: "#/components/responses/Timeout"}
        "409": *conflict
        "412": *preconditionFailed
        "413": *tooLarge
        "415": &unsupportedType {$ref: "#/components/responses/UnsupportedType"}
        "423": &locked {$ref: "#/components/responses/Locked"}
        "429": *tooManyRequests
        "5XX": *serverError
    post:
      operationId: appendRestoreOrZip
      tags: [files]
      summary: Append to a file, restore a version, rewind a folder, or download a long selection
      description: Takes exactly one of `append`, `restore`, `rewind` and `zip`, or for a page's form `upload` or `mkdir`.
      parameters: &postParameters
        - {name: append, in: query, schema: *switch, description: "Adds the whole body to an existing file, or nothing."}
        - name: upload
          in: query
          description: Stores the files of a `multipart/form-data` body in this folder. Only after a field `replace` do they replace any.
          schema: *switch
        - {name: mkdir, in: query, schema: *switch, description: "Makes the folder that a form's field `name` names, in this one."}
        - {name: restore, in: query, schema: {type: string}, description: "The `version` to bring back, of a file or a folder."}
        - {name: Destination, in: header, schema: {type: string}, description: "With `restore`, another name to give it, as in MOVE."}
        - {name: rewind, in: query, schema: {type: string, format: date-time}, description: Starts a job that puts the folder back to this time.}
        - {name: dry_run, in: query, schema: *switch, description: "With `rewind`, the job only counts."}
        - *at
        - {name: seen-user, in: query, schema: {type: string}, description: "For a form: the user whom its page showed. Any other caller gets 409."}
        - {name: seen-etag, in: query, schema: {type: string}, description: "For a form: `If-Match` without its quotes, or if empty `If-None-Match: *`."}
        - {name: zip, in: query, schema: *switch, description: "As in GET, with each `name` in a URL-encoded form as the body."}
        - *ifMatch
        - *ifNoneMatch
        - *ifUnmodifiedSince
        - *if
        - *digest
      requestBody: *bytes
      responses: &postResponses
        "200": {description: The zip., content: {application/zip: {}}}
        "201": {$ref: "#/components/responses/Created"}
        "202":
          description: The rewind has begun.
          headers:
            Location: {required: true, schema: {type: string}, description: The job's URL.}
          content: &job {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        "204": {$ref: "#/components/responses/Changed"}
        "303": *seeOther
        "410": *gone
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "404": *notFound
        "405": *notAllowed
        "408": *timeout
        "409": *conflict
        "412": *preconditionFailed
        "413": *tooLarge
        "415": *unsupportedType
        "423": *locked
        "429": *tooManyRequests
        "5XX": *serverError
    patch:
      operationId: changeMetadata
      tags: [files]
      summary: Change an entry's metadata, or a folder's rules
      parameters: &patchParameters
        - {name: dry_run, in: query, schema: *switch, description: "Changes nothing, and tells what the rules would remove. It takes `admin`."}
        - *ifMatch
        - *ifNoneMatch
        - *ifUnmodifiedSince
        - *if
      requestBody: &patch
        required: true
        content:
          application/merge-patch+json:
            schema: {$ref: "#/components/schemas/Patch"}
      responses: &patchResponses
        "200":
          description: The entry as it now is.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Entry"}
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "404": *notFound
        "408": *timeout
        "409": *conflict
        "412": *preconditionFailed
        "413": *tooLarge
        "415": *unsupportedType
        "423": *locked
        "429": *tooManyRequests
        "5XX": *serverError
    delete:
      operationId: delete
      tags: [files]
      summary: Delete a file, or a folder with all that it holds
      parameters: &deleteParameters
        - {name: recursive, in: query, schema: *switch, description: "On by default. If off, a folder must be empty."}
        - {name: purge, in: query, schema: *switch, description: "Keeps nothing, and drops the name's earlier versions."}
        - {name: version, in: query, schema: {type: string}, description: "With `purge`, drops only this version, and leaves what has the name."}
        - {name: deleted, in: query, schema: *switch, description: "Empties the trash below a folder, and touches nothing live."}
        - *ifMatch
        - *ifNoneMatch
        - *ifUnmodifiedSince
        - *if
      responses: &deleteResponses
        "204": {description: Deleted.}
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "404": *notFound
        "409": *conflict
        "412": *preconditionFailed
        "415": *unsupportedType
        "423": *locked
        "429": *tooManyRequests
        "5XX": *serverError
    options: &options
      tags: [webdav]
      summary: Ask which verbs and WebDAV classes are served
      responses:
        "200": {description: See the headers `Allow` and `DAV`.}
        "4XX": &refused {$ref: "#/components/responses/Refused"}
        "5XX": *serverError
    x-oai-additionalOperations: &otherVerbs
      MKCOL:
        tags: [files]
        summary: Make a folder
        parameters: [*parents, *if]
        responses:
          "201": {description: Made.}
          "405": *notAllowed
          "409": *conflict
          "415": *unsupportedType
          "423": *locked
          "4XX": *refused
          "5XX": *serverError
      MOVE:
        tags: [files]
        summary: Move a file or a folder, atomically
        parameters:
          - &destination
            name: Destination
            in: header
            required: true
            description: A percent-encoded path, or a URL on this host. Another host is 502. Its parent must exist.
            schema: {type: string}
          - &overwrite {name: Overwrite, in: header, schema: {enum: [T, F], default: T}, description: "With `F`, a taken name is 412."}
          - &depth {name: Depth, in: header, schema: {enum: ["0", "1", infinity]}, description: "`0` copies a folder without its children, and does not move one."}
          - *ifMatch
          - *ifNoneMatch
          - *ifUnmodifiedSince
          - *if
          - *mtime
        responses: &transferResponses
          "201":
            description: The destination is new.
            headers:
              Location: {required: true, schema: {type: string}}
          "204": {description: The destination was replaced.}
          "403": *forbidden
          "404": *notFound
          "409": *conflict
          "412": *preconditionFailed
          "423": *locked
          "4XX": *refused
          "5XX": *serverError
      COPY:
        tags: [files]
        summary: Copy a file or a folder
        parameters: [*at, *destination, *overwrite, *depth, *ifMatch, *ifNoneMatch, *ifUnmodifiedSince, *if, *mtime]
        responses: *transferResponses
      PROPFIND:
        tags: [webdav]
        summary: Read properties
        responses: &multistatus
          "207": {description: A `multistatus` element., content: {application/xml: {}}}
          "4XX": *refused
          "5XX": *serverError
      PROPPATCH:
        tags: [webdav]
        summary: Change properties
        responses: *multistatus
      LOCK:
        tags: [webdav]
        summary: Take or refresh a lock
        responses:
          "200": {description: Locked., content: {application/xml: {}}}
          "201": {description: "Locked, and made as an empty file.", content: {application/xml: {}}}
          "4XX": *refused
          "5XX": *serverError
      UNLOCK:
        tags: [webdav]
        summary: Release the lock that `Lock-Token` names
        responses:
          "204": {description: Released.}
          "4XX": *refused
          "5XX": *serverError
      REPORT:
        tags: [webdav]
        summary: Ask what has changed in a folder, with RFC 6578's `sync-collection`
        responses: *multistatus

  /-/changes:
    get:
      operationId: changes
      tags: [files]
      summary: Ask which paths have changed, or wait until one does
      description: Each change is told at least once, in no particular order, as far as the caller's grants show it.
      parameters:
        - {name: path, in: query, schema: {type: string, default: /}, description: What to follow. It need not exist.}
        - {name: since, in: query, schema: {type: string}, description: "An earlier `next`. Without it, the answer is only the present cursor."}
        - name: wait
          in: query
          description: How many seconds to wait for a first change.
          schema: {type: integer, minimum: 0, maximum: 60, default: 0}
      responses:
        "200":
          description: One page of changes.
          content:
            application/json:
              schema:
                type: object
                required: [changes, next, more]
                properties:
                  changes:
                    type: array
                    items:
                      type: object
                      description: One with an `id` has all the members of an `Event` too.
                      required: [path, tree]
                      properties:
                        path: {type: string, pattern: ^/, description: Look at this path again.}
                        tree: {type: boolean, description: And at everything below it.}
                  next: {type: string, description: For `?since=`.}
                  more: {type: boolean, description: The page ended before the feed did.}
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "410":
          description: "`cursor_expired`: take a new cursor, and then list everything again."
          content:
            application/problem+json:
              schema: {$ref: "#/components/schemas/Problem"}
        "429": *tooManyRequests
        "5XX": *serverError

  /-/jobs/{id}:
    get:
      operationId: job
      tags: [files]
      summary: Ask how far a rewind is
      description: For those who may read its folder, until a day after its end.
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, format: uuid}}
      responses:
        "200": {description: The job., content: *job}
        "4XX": *refused
        "5XX": *serverError

  /-/backups:
    post:
      operationId: beginBackup
      tags: [backups]
      summary: Keep all that stands now, until the backup ends or is silent for ten minutes
      responses:
        "201":
          description: Begun.
          headers:
            Location: {required: true, schema: {type: string}}
          content:
            application/json:
              schema: {type: object, required: [number], properties: {number: {type: integer}}}
        "4XX": *refused
        "5XX": *serverError
  /-/backups/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer, minimum: 0}, description: The backup's `number`.}
    get:
      operationId: readBackup
      tags: [backups]
      summary: Read a part of the manifest, or with `directory` and `name` a file
      parameters:
        - {name: after, in: query, schema: {type: string}, description: The `X-Cassdav-Next` of the part before.}
        - {name: directory, in: query, schema: {type: string, format: uuid}, description: As in the file's line.}
        - {name: name, in: query, schema: {type: string}, description: The last name of its path.}
      responses:
        "200":
          description: Lines of JSON, or the file's bytes.
          headers:
            X-Cassdav-Next: {schema: {type: string}, description: "Of a part of the manifest: a cursor, or `end`."}
          content: {application/x-ndjson: {}, application/octet-stream: {}}
        "4XX": *refused
        "5XX": *serverError
    post:
      operationId: renewBackup
      tags: [backups]
      summary: Show that the backup goes on
      responses: &backupResponses
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
    delete:
      operationId: endBackup
      tags: [backups]
      summary: Let go of what the backup kept
      responses: *backupResponses

  /-/private/{path}:
    description: The same as `/{path}`, but never anonymous. For clients that send credentials only once challenged.
    parameters:
      - $ref: "#/components/parameters/Path"
    get: &prefixedGet {tags: [prefixes], parameters: *readParameters, responses: *readResponses}
    head: *prefixedGet
    put: &prefixedPut {tags: [prefixes], parameters: *uploadParameters, requestBody: *bytes, responses: *uploadResponses}
    post: &prefixedPost {tags: [prefixes], parameters: *postParameters, requestBody: *bytes, responses: *postResponses}
    patch: &prefixedPatch {tags: [prefixes], parameters: *patchParameters, requestBody: *patch, responses: *patchResponses}
    delete: &prefixedDelete {tags: [prefixes], parameters: *deleteParameters, responses: *deleteResponses}
    options: *options
    x-oai-additionalOperations: *otherVerbs

  /-/s/{secret}/{path}:
    description: |
      The same as `/{path}`, below what a link shares and within what it allows. With no path, a link to a file
      downloads it. A link's password goes in Basic credentials, with any name.
    parameters:
      - {name: secret, in: path, required: true, schema: {type: string}, description: From the link's `url`.}
      - $ref: "#/components/parameters/Path"
    get: *prefixedGet
    head: *prefixedGet
    put: *prefixedPut
    post: *prefixedPost
    patch: *prefixedPatch
    delete: *prefixedDelete
    options: *options
    x-oai-additionalOperations: *otherVerbs

  /-/uploads:
    description: Also served below `/-/private` and below a link's URL, as is the URL of each upload made there.
    options:
      tags: [uploads]
      summary: Ask which version, extensions and checksums of tus are served
      security: []
      responses:
        "204": {description: "See `Tus-Version`, `Tus-Extension` and `Tus-Checksum-Algorithm`."}
    post:
      operationId: beginUpload
      tags: [uploads]
      summary: Begin an upload, with or without its first part
      description: Takes one of `Upload-Length` and `Upload-Defer-Length`, unless it joins others. The conditions are checked now and at the end.
      parameters:
        - &tusVersion {name: Tus-Resumable, in: header, required: true, schema: {enum: [1.0.0]}}
        - name: Upload-Metadata
          in: header
          description: Keys with values in base64. `path` is required unless the upload is partial; `filename`, `parents`, `filetype` and `modified` count too.
          schema: {type: string}
          example: path L3JlcG9ydC50eHQ=
        - &uploadLength {name: Upload-Length, in: header, schema: {type: integer, minimum: 0}, description: Of the whole file.}
        - {name: Upload-Defer-Length, in: header, schema: {enum: ["1"]}, description: A later part will give the length.}
        - name: Upload-Concat
          in: header
          description: >-
            `partial` begins an upload that makes no file. `final;` and the URLs of whole partial uploads, with spaces between,
            joins those to the file and ends them. It takes no length and no body.
          schema: {type: string, pattern: "^(partial|final;.+)$"}
        - &uploadChecksum
          {name: Upload-Checksum, in: header, schema: {type: string}, description: "`sha1`, `sha256`, `sha512` or `md5`, a space, and the body's digest in base64."}
        - *ifMatch
        - *ifNoneMatch
        - *ifUnmodifiedSince
        - *if
      requestBody: &part
        content:
          application/offset+octet-stream:
            schema: {type: string, format: binary}
      responses:
        "201":
          description: Begun. If the offset is the length, the file is there, unless the upload is partial.
          headers:
            Location: {required: true, schema: {type: string}}
            Upload-Offset: &offset {required: true, schema: {type: integer, minimum: 0}, description: The bytes that are stored.}
            Upload-Expires: &expires {required: true, schema: {type: string}, description: An HTTP date.}
        "409": *conflict
        "412": &tusPrecondition {$ref: "#/components/responses/UploadPreconditionFailed"}
        "413": *tooLarge
        "415": *unsupportedType
        "423": *locked
        "429": *tooManyRequests
        "460": &mismatch {$ref: "#/components/responses/ChecksumMismatch"}
        "4XX": *refused
        "5XX": *serverError
  /-/uploads/{id}:
    description: Only for the caller who began it.
    parameters:
      - {name: id, in: path, required: true, schema: {type: string, format: uuid}}
      - *tusVersion
    head:
      operationId: describeUpload
      tags: [uploads]
      summary: Ask where to go on
      description: Makes the file of an upload that has all its bytes, or fails with the reason.
      responses:
        "200": &progress
          description: How far the upload has come. If the offset is the length, the file has been made, unless the upload is partial.
          headers:
            Upload-Offset: *offset
            Upload-Expires: *expires
            Upload-Concat: {schema: {type: string}, description: "In HEAD, for a partial or a final upload."}
        "404": *notFound
        "4XX": *refused
        "5XX": *serverError
    patch:
      operationId: extendUpload
      tags: [uploads]
      summary: Add a part. The last makes the file
      parameters:
        - {name: Upload-Offset, in: header, required: true, schema: {type: integer, minimum: 0}, description: Where the upload ends so far.}
        - *uploadLength
        - *uploadChecksum
      requestBody: *part
      responses:
        "204": *progress
        "404": *notFound
        "409": *conflict
        "412": *tusPrecondition
        "413": *tooLarge
        "415": *unsupportedType
        "423": *locked
        "460": *mismatch
        "4XX": *refused
        "5XX": *serverError
    delete:
      operationId: endUpload
      tags: [uploads]
      summary: Drop an upload. A file that it has made stays
      responses:
        "204": {description: Dropped.}
        "404": *notFound
        "4XX": *refused
        "5XX": *serverError
    post:
      operationId: overrideUploadMethod
      tags: [uploads]
      summary: Any of the three, for a client that can send only POST
      parameters:
        - {name: X-HTTP-Method-Override, in: header, required: true, schema: {enum: [HEAD, PATCH, DELETE]}}
      requestBody: *part
      responses:
        "2XX": {description: As for that verb.}
        "4XX": *refused
        "5XX": *serverError

  /-/shares:
    post:
      operationId: createShare
      tags: [shares]
      summary: Make a link, or share with a user or a group
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewShare"}
      responses:
        "201":
          description: The link. Only this reply has its `url`.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Share"
                  - type: object
                    required: [url]
                    properties:
                      url: {type: string, pattern: ^/, description: A path on this server. For a link it is the secret.}
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "404": *notFound
        "408": *timeout
        "409": *conflict
        "412": *preconditionFailed
        "413": *tooLarge
        "429": *tooManyRequests
        "5XX": *serverError
    get:
      operationId: listShares
      tags: [shares]
      summary: List the links that the caller may revoke
      parameters:
        - {name: path, in: query, schema: {type: string}, description: Only the links to this path and to what is below it.}
        - {name: user, in: query, schema: {type: string}, description: Only those that this user has made.}
        - {name: received, in: query, schema: *switch, description: "In their place, what is shared with the caller."}
      responses:
        "200":
          description: The links.
          content:
            application/json:
              schema:
                type: object
                required: [shares]
                properties:
                  shares: {type: array, items: {$ref: "#/components/schemas/Share"}}
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "429": *tooManyRequests
        "5XX": *serverError
  /-/shares/{id}:
    delete:
      operationId: revokeShare
      tags: [shares]
      summary: Revoke a link
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, format: uuid}}
      responses:
        "204": {description: Revoked.}
        "400": *badRequest
        "401": *unauthorized
        "403": *forbidden
        "404": *notFound
        "429": *tooManyRequests
        "5XX": *serverError

  /-/locks:
    get:
      operationId: listLocks
      tags: [webdav]
      summary: List the caller's locks, and those that they may break
      parameters:
        - {name: path, in: query, schema: {type: string}, description: Only those at this path or below it.}
        - {name: user, in: query, schema: {type: string}, description: Only this user's.}
      responses:
        "200":
          description: The first thousand.
          content:
            application/json:
              schema: {type: object, required: [locks], properties: {locks: {type: array, items: {$ref: "#/components/schemas/Lock"}}, more: {type: boolean}}}
        "4XX": *refused
        "5XX": *serverError

  /-/users:
    get:
      operationId: listUsers
      tags: [accounts]
      summary: List the users
      parameters:
        - {name: find, in: query, schema: {type: string}, description: Only names with this text.}
        - {name: after, in: query, schema: {type: string}, description: Only names after this.}
      responses:
        "200":
          description: A thousand at most.
          content:
            application/json:
              schema: {type: object, required: [users], properties: {users: {type: array, items: {$ref: "#/components/schemas/User"}}, next: {type: [string, "null"], description: For `?after=`.}}}
        "4XX": *refused
        "5XX": *serverError
    post:
      operationId: importUsers
      tags: [accounts]
      summary: Take a users file into the store
      requestBody:
        content: {application/toml: {}, text/plain: {schema: {type: string}}}
      responses:
        "200":
          description: How many were added. What the store had already stays as it was.
          content:
            application/json:
              schema: {type: object, required: [users, groups, skipped], properties: {users: {type: integer}, groups: {type: integer}, skipped: {type: array, items: {type: string}}}}
        "4XX": *refused
        "5XX": *serverError
  /-/users/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}, example: bob}
    get:
      operationId: readUser
      tags: [accounts]
      summary: Describe a user
      responses:
        "200": {description: The user., content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}}
        "4XX": *refused
        "5XX": *serverError
    put:
      operationId: putUser
      tags: [accounts]
      summary: Make a user, or replace their groups and grants
      description: "With `If-None-Match: *`, a user who exists is 409."
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/UserChange"}}}
      responses:
        "201": {description: Made.}
        "204": {description: Changed.}
        "4XX": *refused
        "5XX": *serverError
    patch:
      operationId: patchUser
      tags: [accounts]
      summary: Change what is given of a user
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/UserChange"}}}
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
    delete:
      operationId: deleteUser
      tags: [accounts]
      summary: Remove a user, whose files stay
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
  /-/groups:
    get:
      operationId: listGroups
      tags: [accounts]
      summary: List the groups
      responses:
        "200":
          description: All that have a record or a member.
          content:
            application/json:
              schema: {type: object, required: [groups], properties: {groups: {type: array, items: {$ref: "#/components/schemas/Group"}}}}
        "4XX": *refused
        "5XX": *serverError
  /-/groups/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}, example: staff}
    get:
      operationId: readGroup
      tags: [accounts]
      summary: Describe a group
      responses:
        "200": {description: The group., content: {application/json: {schema: {$ref: "#/components/schemas/Group"}}}}
        "4XX": *refused
        "5XX": *serverError
    put:
      operationId: putGroup
      tags: [accounts]
      summary: Set a group's grants
      description: "Everybody has those of the group `:anonymous`, without signing in."
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/GroupChange"}}}
      responses:
        "201": {description: Made.}
        "204": {description: Changed.}
        "4XX": *refused
        "5XX": *serverError
    patch:
      operationId: patchGroup
      tags: [accounts]
      summary: The same for a group that exists
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/GroupChange"}}}
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
    delete:
      operationId: deleteGroup
      tags: [accounts]
      summary: Remove a group, with its memberships and what is shared with it
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
  /-/audit:
    get:
      operationId: audit
      tags: [events]
      summary: Search or export the events
      description: It takes `admin` on `path`. An empty option is none.
      parameters:
        - {name: path, in: query, schema: {type: string, default: /}, description: "Events at or below it, and those of a whole folder above it."}
        - {name: user, in: query, schema: {type: string}}
        - {name: op, in: query, schema: {type: string}, example: "delete,purge", description: "One or more, with commas."}
        - {name: since, in: query, schema: {type: string}, example: 2030-03-05T08:00:00Z, description: The first time or day that counts.}
        - {name: until, in: query, schema: {type: string}, example: 2030-03-05T09:00:00Z, description: The first that does not.}
        - {name: order, in: query, schema: {enum: [oldest, newest], default: oldest}}
        - {name: after, in: query, schema: {type: string}, description: An earlier `next`.}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
        - {name: format, in: query, schema: {enum: [json, jsonl, csv], default: json}, description: "The last two have all events, and take no `limit`."}
      responses:
        "200":
          description: A page may be short or empty and still have a `next`.
          content:
            application/json:
              schema: {type: object, required: [events, next], properties: {events: {type: array, items: {$ref: "#/components/schemas/Event"}}, next: {type: [string, "null"]}}}
            application/jsonl: {}
            text/csv: {}
        "4XX": *refused
        "5XX": *serverError
  /-/hooks:
    get:
      operationId: listHooks
      tags: [events]
      summary: List the webhooks, with their state
      responses:
        "200":
          description: The oldest first.
          content:
            application/json:
              schema: {type: object, required: [hooks], properties: {hooks: {type: array, items: {$ref: "#/components/schemas/Hook"}}}}
        "4XX": *refused
        "5XX": *serverError
    post:
      operationId: createHook
      tags: [events]
      summary: Have a path's events sent to a URL
      description: 'Hooks take `admin` on `/`. A delivery is a POST of `{"events": [...]}`, signed as Standard Webhooks prescribes.'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path, url]
              additionalProperties: false
              properties:
                path: {type: string}
                url: {type: string, description: "HTTP or HTTPS, at a public address or one that `--hook-allow` covers."}
                ops: {type: [array, "null"], items: {$ref: "#/components/schemas/Op"}, description: "Without it, those of files."}
      responses:
        "201": {description: "The hook, with its `secret`, which is never shown again.", content: {application/json: {schema: {$ref: "#/components/schemas/Hook"}}}}
        "4XX": *refused
        "5XX": *serverError
  /-/hooks/{id}:
    delete:
      operationId: deleteHook
      tags: [events]
      summary: Remove a webhook
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, format: uuid}}
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
  /-/hooks/{id}/test:
    post:
      operationId: testHook
      tags: [events]
      summary: Send one event with the op `test`
      description: If it is delivered, a hook that is disabled or failing goes on at once.
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, format: uuid}}
      responses:
        "200":
          description: How it went.
          content:
            application/json:
              schema: {type: object, required: [delivered, error], properties: {delivered: {type: boolean}, error: {type: [string, "null"]}}}
        "4XX": *refused
        "5XX": *serverError
  /-/me:
    get:
      operationId: readMe
      tags: [accounts]
      summary: Say who the caller is, and all that they may do
      responses:
        "200": {description: The caller., content: {application/json: {schema: {$ref: "#/components/schemas/Me"}}}}
        "4XX": *refused
        "5XX": *serverError
  /-/me/password:
    put:
      operationId: changePassword
      tags: [accounts]
      summary: Change the caller's password, which no token can
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [old, new], additionalProperties: false, properties: {old: {type: string}, new: {type: string}}}}}
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
  /-/me/tokens:
    get:
      operationId: listTokens
      tags: [accounts]
      summary: List the caller's app tokens
      responses:
        "200":
          description: The oldest first.
          content:
            application/json:
              schema: {type: object, required: [tokens], properties: {tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}}}
        "4XX": *refused
        "5XX": *serverError
    post:
      operationId: makeToken
      tags: [accounts]
      summary: Make an app token
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewToken"}}}
      responses:
        "201":
          description: Only this reply has its secrets.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Token"
                  - type: object
                    required: [token, s3]
                    properties:
                      token: {type: string}
                      s3:
                        type: object
                        description: The keys that stand for the token on the S3 port.
                        required: [access_key_id, secret_access_key]
                        properties: {access_key_id: {type: string}, secret_access_key: {type: string}}
        "4XX": *refused
        "5XX": *serverError
  /-/me/tokens/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      operationId: revokeToken
      tags: [accounts]
      summary: Revoke an app token, and those that it has made
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError
  /-/me/sessions:
    get:
      operationId: listSessions
      tags: [accounts]
      summary: List the caller's browser sessions
      responses:
        "200":
          description: The oldest first.
          content:
            application/json:
              schema: {type: object, required: [sessions], properties: {sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}}}
        "4XX": *refused
        "5XX": *serverError
  /-/me/sessions/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      operationId: endSession
      tags: [accounts]
      summary: End a session
      responses:
        "204": {description: Done.}
        "4XX": *refused
        "5XX": *serverError

  /-/mount:
    get:
      operationId: mountPage
      tags: [pages]
      summary: The steps to mount the files
      responses:
        "200": {description: The page., content: {text/html: {}}}
        "4XX": *refused
        "5XX": *serverError
  /-/forms/{form}:
    parameters:
      - {name: form, in: path, required: true, schema: {type: string}, example: token}
    post:
      operationId: submitForm
      tags: [pages]
      summary: Take a form of the pages about accounts
      parameters:
        - {name: seen-user, in: query, schema: {type: string}, description: The user whom the page showed.}
      requestBody:
        content: {application/x-www-form-urlencoded: {}}
      responses:
        "200": {description: The page with a new token., content: {text/html: {}}}
        "303": *seeOther
        "4XX": *refused
        "5XX": *serverError
  /-/oidc/start:
    get:
      operationId: beginSignOn
      tags: [pages]
      summary: Send a browser to the identity provider
      security: []
      parameters:
        - {name: next, in: query, schema: {type: string}, description: Where to go afterwards.}
      responses: &signOnResponses
        "303": *seeOther
        "401": {description: "Refused. The form for signing in, with the reason.", content: {text/html: {}}}
        "503": {description: "The provider, or the store, does not answer."}
        "4XX": *refused
  /-/oidc/callback:
    get:
      operationId: finishSignOn
      tags: [pages]
      summary: Where the identity provider sends a browser back
      security: []
      parameters:
        - {name: code, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {type: string}}
        - {name: error, in: query, schema: {type: string}}
        - {name: iss, in: query, schema: {type: string}}
      responses: *signOnResponses
  /-/sign-in:
    get:
      operationId: signInForm
      tags: [pages]
      summary: The form for signing in
      security: []
      parameters:
        - {name: next, in: query, schema: {type: string}, description: Where to go afterwards.}
      responses:
        "200": {description: The form., content: &html {text/html: {}}}
        "303": *seeOther
        "400": *badRequest
    post:
      operationId: signIn
      tags: [pages]
      summary: Exchange a password for a session's cookie
      security: []
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [password]
              properties:
                name: {description: The user's.}
                password: {description: "Or a token. If `next` is below a link, that link's password."}
                next: {description: "Where to go afterwards. What is not a path on this server stands for `/`."}
      responses:
        "303": *seeOther
        "401": {description: "Wrong. The form again, with the reason.", content: *html}
        "429": {description: "Wrong too often. The form again, with the reason.", content: *html}
        "4XX": *refused
        "5XX": *serverError
  /-/sign-out:
    post:
      operationId: signOut
      tags: [pages]
      summary: End the cookie's session on every replica
      security: []
      responses:
        "303": *seeOther
        "4XX": *refused
  /-/assets/{release}/{name}:
    get:
      operationId: asset
      tags: [pages]
      summary: A script, the styles or the icon
      security: []
      parameters:
        - {name: release, in: path, required: true, schema: {type: string}, description: Only for caches.}
        - {name: name, in: path, required: true, schema: {type: string}, example: main.js}
      responses:
        "200": {description: The asset., content: {"*/*": {}}}
        "4XX": *refused

  /-/metrics:
    get:
      operationId: metrics
      tags: [server]
      summary: Metrics for Prometheus
      description: For an administrator, once there are users. `--metrics-listen` serves them without credentials.
      responses:
        "200": {description: The metrics., content: {text/plain: {}}}
        "401": *unauthorized
        "403": *forbidden
        "429": *tooManyRequests
        "5XX": *serverError
  /-/health:
    get: &health
      tags: [server]
      summary: Liveness, with no call to the store
      security: []
      responses:
        "200": &text {description: All is well., content: {text/plain: {schema: {type: string}}}}
    head: *health
  /-/ready:
    get: &ready
      tags: [server]
      summary: Readiness
      description: Fails while the store does not answer, and while the server drains.
      security: []
      responses:
        "200": *text
        "503": *serverError
    head: *ready
  /-/version:
    get: &release
      tags: [server]
      summary: The release that this server runs
      security: []
      responses:
        "200":
          description: As `cassdav --version` prints it.
          content:
            application/json:
              schema: {type: object, required: [version], properties: {version: {type: string}}}
    head: *release
  /-/openapi.yaml:
    get: &description
      tags: [server]
      summary: This description
      security: []
      responses:
        "200": {description: OpenAPI 3.1., content: {application/yaml: {}}}
    head: *description

components:
  securitySchemes:
    basic: {type: http, scheme: basic, description: A user's name and password.}
    bearer: {type: http, scheme: bearer, description: "An app token, one from the users file, or an access token of the identity provider."}
    session: {type: apiKey, in: cookie, name: cassdav_session, description: From `/-/sign-in`.}

  parameters:
    Path:
      name: path
      in: path
      required: true
      description: |
        Names with `/` between them, up to 256 for a new entry. A name is up to 1,024 bytes of UTF-8, but not `.` or `..`,
        and holds no control character, U+FFFE or U+FFFF. Case matters; the Unicode composition does not.
      schema: {type: string}
      example: report.txt
    IfMatch:
      {name: If-Match, in: header, schema: {type: string}, description: "ETags or `*`. A write decides it in its commit. A folder also matches its quoted `id`, whatever it holds."}
    IfNoneMatch:
      {name: If-None-Match, in: header, schema: {type: string}, description: "ETags, or `*` never to overwrite."}
    IfUnmodifiedSince:
      {name: If-Unmodified-Since, in: header, schema: {type: string}, description: An HTTP date.}
    If:
      name: If
      in: header
      description: WebDAV's conditions, which also submit lock tokens.
      schema: {type: string, examples: ["(Not <DAV:no-lock>)"]}
    ContentDigest:
      name: Content-Digest
      in: header
      description: Checked against the body, as are `Repr-Digest`, `Digest`, `Content-MD5` and `OC-Checksum`.
      schema: {type: string}
    Mtime:
      name: X-OC-Mtime
      in: header
      description: The modification time to record, in seconds since 1970. An earlier one is negative.
      schema: {type: string}

  requestBodies:
    Bytes:
      description: The file's own bytes, of any type but `multipart/form-data`. A PUT keeps the type.
      content:
        application/octet-stream:
          schema: {type: string, format: binary}

  headers:
    ETag:
      description: Strong and opaque. It changes only with the content, or with anything below a folder.
      required: true
      schema: {type: string, pattern: '^"[^"]+"$'}

  responses:
    Content:
      description: A file's bytes under its own type, whichever that is, or a zip. Otherwise JSON.
      headers:
        ETag: {description: "Of a file, or of the folder that is listed.", schema: {type: string}}
        Last-Modified: {description: Of a file., schema: {type: string}}
        X-Cassdav-Exact: {description: "`false` if the state at `at` is not kept, and this is the one before.", schema: {const: "false"}}
        Repr-Digest: {description: The SHA-256 of a whole file., schema: {type: string}}
      content:
        application/json:
          schema:
            anyOf:
              - $ref: "#/components/schemas/Listing"
              - $ref: "#/components/schemas/Entry"
              - $ref: "#/components/schemas/Summary"
              - $ref: "#/components/schemas/RulesInForce"
        "*/*": {}
    PartialContent:
      description: One range, or several as `multipart/byteranges`.
      headers:
        ETag: &etag {$ref: "#/components/headers/ETag"}
        Content-Range: {description: Of a single range., schema: {type: string}}
      content:
        "*/*": {}
    Created:
      description: The name is new.
      headers: {ETag: *etag}
    Changed:
      description: The file was replaced, or added to.
      headers: {ETag: *etag}
    SeeOther:
      description: Done. The next page is at `Location`.
      headers:
        Location: {required: true, schema: {type: string}}
    BadRequest:
      description: A malformed request, `invalid_input` or `digest_mismatch`.
      content: &problem
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: Credentials are missing or wrong.
      headers:
        WWW-Authenticate: {required: true, schema: {type: string}}
      content: *problem
    Forbidden:
      description: "`denied` if no grant allows it; `forbidden` if nobody may, as with deleting `/`."
      content: *problem
    NotFound: {description: "`not_found`", content: *problem}
    NotAllowed:
      description: "`already_exists` or `is_directory`"
      headers:
        Allow: {required: true, schema: {type: string}}
      content: *problem
    Timeout: {description: The body stalled., content: *problem}
    Conflict: {description: "`parent_missing`, `not_directory`, `not_empty` or `conflict`", content: *problem}
    Gone: {description: "`history_expired`: what was there at that time is no longer kept.", content: *problem}
    PreconditionFailed: {description: "`precondition_failed`, or `already_exists` for `Overwrite: F`", content: *problem}
    UploadPreconditionFailed: {description: "`precondition_failed`, or another version of tus.", content: *problem}
    ChecksumMismatch: {description: "`digest_mismatch`. Nothing of the part was kept.", content: *problem}
    TooLarge: {description: "`too_large`", content: *problem}
    UnsupportedType: {description: The body's type or encoding is not taken., content: *problem}
    RangeNotSatisfiable: {description: "A malformed range, too many, or none within the file.", content: *problem}
    Locked:
      description: A WebDAV lock stands in the way; submit its token in `If`.
      content: {application/xml: {}}
    TooManyRequests: {description: Too many failed sign-ins. See `Retry-After`., content: *problem}
    Refused:
      description: Refused, for a cause that the body names. It is XML where WebDAV prescribes that.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
        application/xml: {}
    ServerError:
      description: |
        500 is `corrupt` or `configuration`, and 507 is `storage_full` or `quota_exceeded`. 503 is `unavailable`, with `Retry-After`:
        a write may or may not have happened, so repeat an append only with `If-Match`.
      content: *problem

  schemas:
    Switch:
      description: On as `?name`, `?name=true` or `?name=1`, and off as `?name=false` or `?name=0`.
      type: boolean
    Entry:
      type: object
      required: [id, name, path, directory, size, modified, created, owner, group, hidden, content_type, etag, sha256, modified_by, attributes]
      properties:
        id: {type: string, format: uuid, description: Stays through overwrites and moves.}
        name: {type: string}
        path: {type: string, pattern: ^/, description: "Not percent-encoded, and without the base path."}
        directory: {type: boolean}
        size: &count {type: integer, format: int64, minimum: 0}
        modified: &time {type: string, format: date-time}
        created: *time
        owner: &optionalText {type: [string, "null"]}
        group: *optionalText
        hidden: {type: boolean}
        content_type: *optionalText
        etag: {type: string, description: "With its quotes, ready for `If-Match`."}
        sha256: {type: [string, "null"], pattern: "^[0-9a-f]{64}$"}
        modified_by: {type: [string, "null"], description: "Who wrote it last: a user, or `link:ID`."}
        attributes: {type: object, additionalProperties: {type: string}}
        tree:
          description: Only of a folder. Null if the caller may not list it, or it is from format 1 and not counted yet.
          oneOf: [{$ref: "#/components/schemas/Tree"}, {type: "null"}]
        rules:
          description: Only of a folder. What is set on it.
          type: object
          properties: {quota_bytes: *count, quota_files: *count, expire_after: &span {type: string, examples: [30d]}, keep: *span}
        removes:
          description: Only in the answer to a PATCH that names `expire_after` or `keep`, and to a dry run. What is past its time.
          type: object
          required: [files, bytes, versions, history_bytes]
          properties: {files: *count, bytes: *count, versions: *count, history_bytes: *count}
        damaged: {const: true, description: "Only if its record cannot be read. Then only `name` and `path` are true."}
        version: {type: string, description: Only in history. For `?version=` and `?restore=`.}
        retired: {type: string, format: date-time, description: Only in history. When it was replaced or deleted.}
        expires: {type: string, format: date-time, description: Only in history. When it will be dropped.}
        retired_by: {type: [string, "null"], description: "Only in history. Who replaced, deleted or moved it."}
        reason: {enum: [replaced, deleted, moved], description: Only in history.}
        place: {type: string, description: "Only in history, and if it lay at another path then."}
        exact: {const: false, description: "Only with `?at`, if the state of that time is not kept whole."}
    Job:
      type: object
      required: [id, path, to, began, dry_run, user, state, error, restored, removed, missing, misses]
      properties:
        id: {type: string, format: uuid}
        path: {type: string}
        to: *time
        began: {type: string, format: date-time, description: A rewind to this time undoes it.}
        dry_run: {type: boolean}
        user: *optionalText
        state: {enum: [running, done, failed]}
        error: *optionalText
        restored: *count
        removed: *count
        missing: *count
        misses:
          description: The first thousand of those that are missing.
          type: array
          items:
            type: object
            required: [path, reason, detail]
            properties:
              path: {type: string}
              reason: {enum: [locked, quota, changed, inexact, lost, damaged]}
              detail: {type: string}
    Listing:
      type: object
      required: [entries, next]
      properties:
        entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
        next: {type: [string, "null"], description: For `?after=`. Null on the last page.}
    Summary:
      type: object
      required: [files, directories, bytes]
      properties: {files: *count, directories: *count, bytes: *count}
    Tree:
      description: The totals of all that is below a folder. They follow a write within two seconds.
      type: object
      required: [files, directories, bytes, history_bytes]
      properties: {files: *count, directories: *count, bytes: *count, history_bytes: *count}
    RulesInForce:
      type: object
      required: [quotas, expire_after, keep, keep_versions]
      properties:
        quotas:
          description: From the top down. Only those on folders that the caller may read.
          type: array
          items:
            type: object
            required: [path, quota_bytes, quota_files, tree]
            properties:
              path: {type: string}
              quota_bytes: &optionalCount {type: [integer, "null"], format: int64, minimum: 0}
              quota_files: *optionalCount
              tree: {$ref: "#/components/schemas/Tree"}
        expire_after: &optionalSpan {type: [string, "null"], examples: [30d]}
        keep: *span
        keep_versions: {type: [integer, "null"], minimum: 0, description: Null if versions are thinned by time.}
    Patch:
      description: A JSON merge patch, in which null clears a value. An entry's metadata can take 32 KiB.
      type: object
      additionalProperties: false
      properties:
        owner: *optionalText
        group: *optionalText
        hidden: {type: [boolean, "null"]}
        modified: {type: string, format: date-time, description: From 1601 on.}
        content_type: {type: [string, "null"], examples: [text/plain]}
        attributes: {type: [object, "null"], additionalProperties: *optionalText}
        rules:
          description: For a folder. It takes `admin`.
          type: [object, "null"]
          additionalProperties: false
          properties:
            quota_bytes: {type: [integer, string, "null"], minimum: 0, examples: [10GiB]}
            quota_files: *optionalCount
            expire_after: *optionalSpan
            keep: *optionalSpan
    NewShare:
      type: object
      required: [path]
      additionalProperties: false
      properties:
        path: {type: string, description: Not percent-encoded., examples: [/report.txt]}
        etag: {type: [string, "null"], description: "The `etag` that the entry must have, with its quotes."}
        access: {enum: [read, upload, write, null], default: read, description: "`upload` is for links, and only adds new files to a folder. `write` is for colleagues."}
        user: {type: [string, "null"], description: "With this or `group`, it is no link, and they get the entry at its own path."}
        group: *optionalText
        expires: {type: [string, "null"], description: "An RFC 3339 time, or a span from now.", examples: [7d]}
        password: *optionalText
    Share:
      type: object
      required: [id, path, directory, access, creator, created, expires, has_password, fault]
      properties:
        id: {type: string, format: uuid}
        path: {type: string}
        directory: {type: boolean}
        access: {enum: [read, upload, write]}
        user: {type: string, description: Only if it is shared with a user.}
        group: {type: string, description: Only if it is shared with a group.}
        creator: *optionalText
        created: *time
        expires: {type: [string, "null"], format: date-time}
        has_password: {type: boolean}
        fault: {enum: [null, missing, replaced, no_grant, no_creator, damaged], description: "Why the link does not work now, if it does not."}
        damaged: {const: true, description: Only if its record cannot be read. Then only `id` is true.}
    Lock:
      type: object
      required: [token, path, directory, user, shared, deep, expires]
      properties:
        token: {type: string, description: For UNLOCK's `Lock-Token`.}
        path: {type: string}
        directory: {type: boolean}
        user: *optionalText
        shared: {type: boolean}
        deep: {type: boolean}
        expires: *time
    Grants:
      description: By path. Where one has both `read` and `upload`, the second is under the path with a slash at its end.
      type: object
      additionalProperties: {enum: [read, upload, write, admin]}
      examples: [{/shared: write}]
    Op:
      enum: [create, update, delete, purge, move, copy, restore, sign_in, sign_in_failure, user_create, user_update, user_delete, users_reload,
        group_update, group_delete, token_create, token_revoke, share_create, share_update, share_revoke, rules_update, hook_create, hook_delete,
        rewind, backup, gap, test]
    Event:
      type: object
      required: [id, time, op, path, to, user, token, link, directory, size, etag]
      properties:
        id: {type: string, format: uuid, description: Repeats share it.}
        time: {type: string, format: date-time}
        op: {$ref: "#/components/schemas/Op"}
        path: {type: [string, "null"], description: "Null if it has none, or the caller may not read it."}
        to: {type: [string, "null"], description: A move's or a copy's destination.}
        user: *optionalText
        token: {type: [string, "null"], description: The id of the token that was used.}
        link: {type: [string, "null"], description: The id of the link that was used.}
        directory: {type: boolean}
        size: {type: [integer, "null"]}
        etag: *optionalText
        details: {type: object}
    Hook:
      type: object
      required: [id, path, url, ops, creator, created, state, failures, last_success, last_failure, last_error, next_attempt]
      properties:
        id: {type: string, format: uuid}
        secret: {type: string}
        path: {type: string}
        url: {type: string}
        ops: {type: array, items: {$ref: "#/components/schemas/Op"}}
        creator: *optionalText
        created: {type: string, format: date-time}
        state: {enum: [ok, failing, disabled]}
        failures: {type: integer, description: Since the last success.}
        last_success: *optionalText
        last_failure: *optionalText
        last_error: *optionalText
        next_attempt: *optionalText
    User:
      type: object
      required: [name, source, groups, grants, disabled, has_password, home, subject, provider_groups]
      properties:
        name: {type: string}
        source: {enum: [store, file, flags], description: Only those of the store can be changed here.}
        groups: &names {type: array, items: {type: string}}
        grants: &grants {$ref: "#/components/schemas/Grants"}
        disabled: {type: boolean}
        has_password: {type: boolean}
        home: *optionalText
        subject: {type: [string, "null"], description: Who they are at the identity provider.}
        provider_groups: *names
    UserChange:
      type: object
      additionalProperties: false
      properties:
        password: {type: [string, "null"], description: Null takes it away.}
        groups: {type: [array, "null"], items: {type: string}}
        grants: &optionalGrants {oneOf: [*grants, {type: "null"}]}
        disabled: {type: [boolean, "null"], description: "Disabling ends their sessions, tokens, links, shares and locks."}
        subject: {type: [string, "null"], description: Ties them to someone at the identity provider.}
        hand_over_to: {type: [string, "null"], description: "The user who gets a disabled one's home, links and shares."}
    Group:
      type: object
      required: [name, grants, file_grants, members]
      properties: {name: {type: string}, grants: *grants, file_grants: *grants, members: *names}
    GroupChange: {type: object, additionalProperties: false, properties: {grants: *optionalGrants}}
    Me:
      type: object
      required: [name, groups, grants, home]
      properties: {name: *optionalText, groups: *names, grants: *grants, home: *optionalText}
    NewToken:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {type: string, examples: [laptop]}
        expires: {type: [string, "null"], description: "An RFC 3339 time, or a span from now.", examples: [90d]}
        grants: *optionalGrants
    Token:
      type: object
      required: [id, name, created, expires, last_used, grants]
      properties:
        id: {type: string, format: uuid}
        name: {type: string}
        created: *time
        expires: &optionalTime {type: [string, "null"], format: date-time}
        last_used: *optionalTime
        grants: *optionalGrants
    Session:
      type: object
      required: [id, created, expires, address, agent, current]
      properties:
        id: {type: string, format: uuid}
        created: *time
        expires: *time
        address: {type: string}
        agent: {type: string}
        current: {type: boolean}
    Problem:
      description: RFC 9457.
      type: object
      required: [status, title, detail]
      properties:
        status: {type: integer, minimum: 400, maximum: 599}
        title: {type: string}
        detail: {type: string, description: "For people: the cause, and what to do next."}
        code:
          description: For scripts. Absent when the request's form alone was at fault.
          enum: [not_found, parent_missing, already_exists, is_directory, not_directory, not_empty, precondition_failed,
                 locked, conflict, forbidden, denied, invalid_input, digest_mismatch, too_large, too_many, storage_full, unavailable,
                 quota_exceeded, corrupt, configuration, cursor_expired, history_expired]
