AWSTemplateFormatVersion: "2010-09-09"
Description: A Dask cluster for kompute-dask on Fargate, in a network with no route to or from the internet.

Parameters:
  Image:
    Type: String
    Description: The kompute-dask image, in an ECR repository of this region.
  Bucket:
    Type: String
    Description: A bucket of this region. Tasks may read all of it.
  Inputs:
    Type: String
    Default: release/observations
    Description: The observations' place in the bucket.
  Out:
    Type: String
    Default: results
    Description: The folder in the bucket for the results, and the only one that tasks may change.
  Workers:
    Type: Number
    Default: 6
    MinValue: 0
    Description: Workers, each with one core and 4 GB of Spot capacity. An account's quota starts at 6 cores.
  Key:
    Type: String
    Default: ""
    AllowedPattern: "^$|^arn:[^:]+:kms:.+:key/.+"
    Description: The ARN of your own KMS key, if one encrypts the bucket.

Conditions:
  HasKey: !Not [!Equals [!Ref Key, ""]]

Resources:
  Network:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: 10.0.0.0/16
      EnableDnsSupport: true
      EnableDnsHostnames: true
  Subnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Network
      CidrBlock: 10.0.0.0/20
      MapPublicIpOnLaunch: false
  Routes:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref Network
  SubnetRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      SubnetId: !Ref Subnet
      RouteTableId: !Ref Routes
  Members:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Tasks and endpoints of the cluster, which only reach each other
      VpcId: !Ref Network
  MembersIngress:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref Members
      SourceSecurityGroupId: !Ref Members
      IpProtocol: tcp
      FromPort: 0
      ToPort: 65535

  StorageEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      VpcId: !Ref Network
      RouteTableIds: [!Ref Routes]
  RegistryEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub com.amazonaws.${AWS::Region}.ecr.api
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref Network
      SubnetIds: [!Ref Subnet]
      SecurityGroupIds: [!Ref Members]
  ImageEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub com.amazonaws.${AWS::Region}.ecr.dkr
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref Network
      SubnetIds: [!Ref Subnet]
      SecurityGroupIds: [!Ref Members]
  LogsEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub com.amazonaws.${AWS::Region}.logs
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref Network
      SubnetIds: [!Ref Subnet]
      SecurityGroupIds: [!Ref Members]

  Names:
    Type: AWS::ServiceDiscovery::PrivateDnsNamespace
    Properties:
      Name: kompute-dask.internal
      Vpc: !Ref Network
  SchedulerName:
    Type: AWS::ServiceDiscovery::Service
    Properties:
      Name: scheduler
      NamespaceId: !Ref Names
      DnsConfig:
        DnsRecords: [{Type: A, TTL: 10}]
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Ref AWS::StackName
      RetentionInDays: 30

  LaunchRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ecs-tasks.amazonaws.com}}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonECSTaskExecutionRolePolicy
  TaskRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ecs-tasks.amazonaws.com}}
      Policies:
        - PolicyName: storage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/*
              - Effect: Allow
                Action: ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource: !Sub arn:${AWS::Partition}:s3:::${Bucket}/${Out}/*
  KeyPolicy:
    Type: AWS::IAM::RolePolicy
    Condition: HasKey
    Properties:
      RoleName: !Ref TaskRole
      PolicyName: key
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # S3 calls KMS on the task's behalf, so the network needs no way to it.
          - Effect: Allow
            Action: ["kms:Decrypt", "kms:GenerateDataKey"]
            Resource: !Ref Key
            Condition:
              StringEquals:
                kms:ViaService: !Sub s3.${AWS::Region}.amazonaws.com

  SchedulerTask:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "1024"
      Memory: "2048"
      ExecutionRoleArn: !GetAtt LaunchRole.Arn
      ContainerDefinitions:
        - Name: scheduler
          Image: !Ref Image
          Command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          LogConfiguration:
            LogDriver: awslogs
            Options: {awslogs-group: !Ref Logs, awslogs-region: !Ref AWS::Region, awslogs-stream-prefix: scheduler}
  WorkerTask:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "1024"
      Memory: "4096"
      ExecutionRoleArn: !GetAtt LaunchRole.Arn
      TaskRoleArn: !GetAtt TaskRole.Arn
      ContainerDefinitions:
        - Name: worker
          Image: !Ref Image
          Command: [dask, worker, --nthreads, "1", --memory-limit, 4GB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          Environment:
            - {Name: DASK_SCHEDULER_ADDRESS, Value: "tcp://scheduler.kompute-dask.internal:8786"}
            - {Name: AWS_DEFAULT_REGION, Value: !Ref AWS::Region}
          LogConfiguration:
            LogDriver: awslogs
            Options: {awslogs-group: !Ref Logs, awslogs-region: !Ref AWS::Region, awslogs-stream-prefix: worker}
  DriverTask:
    Type: AWS::ECS::TaskDefinition
    Properties:
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: "1024"
      Memory: "2048"
      ExecutionRoleArn: !GetAtt LaunchRole.Arn
      TaskRoleArn: !GetAtt TaskRole.Arn
      ContainerDefinitions:
        - Name: driver
          Image: !Ref Image
          Command:
            - kompute-dask
            - run
            - !Sub s3://${Bucket}/${Inputs}
            - --out
            - !Sub s3://${Bucket}/${Out}
            - --config
            - /opt/kompute-dask/jobs/full-release.toml
          Environment:
            - {Name: DASK_SCHEDULER_ADDRESS, Value: "tcp://scheduler.kompute-dask.internal:8786"}
            - {Name: AWS_DEFAULT_REGION, Value: !Ref AWS::Region}
          LogConfiguration:
            LogDriver: awslogs
            Options: {awslogs-group: !Ref Logs, awslogs-region: !Ref AWS::Region, awslogs-stream-prefix: driver}

  Cluster:
    Type: AWS::ECS::Cluster
    Properties:
      ClusterName: !Ref AWS::StackName
      CapacityProviders: [FARGATE, FARGATE_SPOT]
  SchedulerService:
    Type: AWS::ECS::Service
    DependsOn: [MembersIngress, SubnetRoutes, StorageEndpoint, RegistryEndpoint, ImageEndpoint, LogsEndpoint]
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref SchedulerTask
      LaunchType: FARGATE
      DesiredCount: 1
      # Two schedulers behind one name would split the workers between them.
      DeploymentConfiguration: {MinimumHealthyPercent: 0, MaximumPercent: 100}
      AvailabilityZoneRebalancing: DISABLED
      ServiceRegistries: [{RegistryArn: !GetAtt SchedulerName.Arn}]
      NetworkConfiguration:
        AwsvpcConfiguration: {AssignPublicIp: DISABLED, Subnets: [!Ref Subnet], SecurityGroups: [!Ref Members]}
  WorkerService:
    Type: AWS::ECS::Service
    DependsOn: SchedulerService
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref WorkerTask
      CapacityProviderStrategy: [{CapacityProvider: FARGATE_SPOT, Weight: 1}]
      DesiredCount: !Ref Workers
      NetworkConfiguration:
        AwsvpcConfiguration: {AssignPublicIp: DISABLED, Subnets: [!Ref Subnet], SecurityGroups: [!Ref Members]}

Outputs:
  DriverTask:
    Value: !Ref DriverTask
  DriverNetwork:
    Value: !Sub awsvpcConfiguration={subnets=[${Subnet}],securityGroups=[${Members}],assignPublicIp=DISABLED}
