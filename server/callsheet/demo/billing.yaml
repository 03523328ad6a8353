openapi: 3.1.0
info:
  title: Billing
  summary: Invoices, and reminders to pay them.
  version: "1"
servers:
  - url: /v1
paths:
  /invoices:
    get:
      operationId: listInvoices
      summary: List invoices, fifty to a page
      parameters:
        - { name: status, in: query, schema: { $ref: "#/components/schemas/Status" } }
        - { name: page, in: query, schema: { type: integer, minimum: 1, default: 1 } }
      responses:
        200:
          description: One page. The Link header names the next.
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Invoice" } }
  /invoices/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getInvoice
      summary: Get one invoice
      responses:
        200:
          $ref: "#/components/responses/invoice"
  /invoices/{id}/reminders:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: sendReminder
      summary: Send a reminder to pay an invoice
      description: A request that repeats an Idempotency-Key gets the first one's answer, and sends nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [text], properties: { text: { type: string } } }
      responses:
        201:
          $ref: "#/components/responses/invoice"
components:
  parameters:
    id: { name: id, in: path, required: true, schema: { type: integer } }
  responses:
    invoice:
      description: The invoice.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Invoice" }
  schemas:
    Status: { type: string, enum: [paid, open, overdue] }
    Invoice:
      type: object
      required: [id, customer_id, amount, status, reminders]
      properties:
        id: { type: integer }
        customer_id: { type: integer }
        amount: { type: integer }
        status: { $ref: "#/components/schemas/Status" }
        reminders: { type: array, items: { type: string } }
